// A model of errors and costs proposes recipes, and only measurements of whole engines accept them.
#include "quant/search.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"

namespace ingot::quant {
namespace {

class Search {
 public:
  explicit Search(const Measurements& model) : model_(model) {
    for (const std::optional<bool>& pin : model.pins) narrowest_.push_back(pin.value_or(true));
    rank_layers();
  }

  SearchResult run(const Budget& budget) {
    trial_of(narrowest_);
    constexpr size_t curve_parts = 4;
    for (size_t part = 1; part <= curve_parts; ++part) {
      trial_of(with_first_widened(ranking_.size() * part / curve_parts));
    }
    if (budget.max_error) approach_error(*budget.max_error);
    if (budget.latency_factor && !budget.max_error) approach_latency(*budget.latency_factor);
    std::ranges::stable_sort(trials_, {}, &Trial::latency_ratio);
    const size_t chosen = choose(budget);
    return {std::move(trials_), chosen};
  }

 private:
  /// Orders the free layers by the error that widening them removes for each unit of time. Those
  /// that are no faster in 8 bits come first.
  void rank_layers() {
    std::vector<size_t> left;
    Errors total(model_.sensitivities.front().size());
    for (size_t layer = 0; layer < narrowest_.size(); ++layer) {
      if (!model_.pins[layer]) left.push_back(layer);
      for (size_t slice = 0; slice < total.size() && narrowest_[layer]; ++slice) {
        total[slice] += model_.sensitivities[layer][slice];
      }
    }
    while (!left.empty()) {
      const auto best = std::ranges::max_element(left, {}, [&](size_t layer) {
        // Weighting each slice by its error makes the worst ones count most.
        double gain = 0;
        for (size_t slice = 0; slice < total.size(); ++slice) {
          gain += std::max(total[slice], 0.0) * model_.sensitivities[layer][slice];
        }
        const double cost = model_.costs[layer];
        return std::pair(cost <= 0, cost <= 0 ? gain : gain / cost);
      });
      for (size_t slice = 0; slice < total.size(); ++slice)
        total[slice] -= model_.sensitivities[*best][slice];
      ranking_.push_back(*best);
      left.erase(best);
    }
  }

  Recipe with_first_widened(size_t count) const {
    Recipe recipe = narrowest_;
    for (const size_t layer : std::span(ranking_).first(count)) recipe[layer] = false;
    return recipe;
  }

  /// Widens, in order, each layer that still fits. Returns the recipe and its modelled cost.
  std::pair<Recipe, double> within_cost(double allowance) const {
    Recipe recipe = narrowest_;
    double spent = 0;
    for (const size_t layer : ranking_) {
      const double cost = std::max(model_.costs[layer], 0.0);
      if (spent + cost > allowance) continue;
      spent += cost;
      recipe[layer] = false;
    }
    return {recipe, spent};
  }

  Trial trial_of(const Recipe& recipe) {
    const auto found = std::ranges::find(trials_, recipe, &Trial::recipe);
    if (found != trials_.end()) return *found;
    const Trial trial{recipe, model_.latency_ratio(recipe), model_.error(recipe)};
    log(LogLevel::debug, "{} layers in 8 bits: {:.3f} times the latency, error {:.3g}",
        std::ranges::count(recipe, true), trial.latency_ratio, trial.error);
    return trials_.emplace_back(trial);
  }

  /// Corrects the allowance by how far each measured engine was off.
  void approach_latency(double factor) {
    constexpr int most_rounds = 6;
    const double least = trial_of(narrowest_).latency_ratio;
    double allowance = std::max(factor - least, 0.0);
    double most_that_fits = 0;
    std::optional<double> least_that_fails;
    for (int round = 0; round < most_rounds; ++round) {
      const auto [recipe, spent] = within_cost(allowance);
      const double ratio = trial_of(recipe).latency_ratio;
      if (ratio <= factor) {
        most_that_fits = allowance;
      } else {
        least_that_fails = spent;
      }
      allowance = std::min(allowance, ratio <= factor ? allowance : spent) + factor - ratio;
      if (least_that_fails && (allowance >= *least_that_fails || allowance <= most_that_fits)) {
        allowance = (most_that_fits + *least_that_fails) / 2;
      }
    }
  }

  /// Bisects the ranking.
  void approach_error(double most_error) {
    const auto is_free = [&](size_t layer) { return model_.costs[layer] <= 0; };
    size_t low = std::ranges::count_if(ranking_, is_free);
    size_t high = ranking_.size();
    while (low < high) {
      const size_t middle = (low + high) / 2;
      if (model_.error(with_first_widened(middle)) <= most_error) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    trial_of(with_first_widened(high));
  }

  size_t choose(const Budget& budget) const {
    const auto is_fast = [&](const Trial& trial) {
      return trial.latency_ratio <= budget.latency_factor.value_or(INFINITY);
    };
    const std::span fast(trials_.begin(), std::ranges::partition_point(trials_, is_fast));
    if (fast.empty()) {
      fail("latency_factor {} cannot be met: with the pinned layers, the least is {:.3f}",
           budget.latency_factor.value_or(0), trials_.front().latency_ratio);
    }
    const auto truest = std::ranges::min_element(fast, {}, &Trial::error);
    if (!budget.max_error) return truest - fast.begin();
    const auto is_true = [&](const Trial& trial) { return trial.error <= *budget.max_error; };
    const auto fastest = std::ranges::find_if(trials_, is_true);
    if (fastest == trials_.end()) {
      fail("max_error {} cannot be met: the least error that was found is {:.3g}",
           *budget.max_error, std::ranges::min(trials_, {}, &Trial::error).error);
    }
    if (is_fast(*fastest)) return fastest - trials_.begin();
    fail(
        "the budgets cannot both be met: this error needs a latency_factor of {:.3f}, and this "
        "latency gives an error of {:.3g}",
        fastest->latency_ratio, truest->error);
  }

  const Measurements& model_;
  /// The recipe with the fewest high-precision layers that the pins allow.
  Recipe narrowest_;
  std::vector<size_t> ranking_;
  std::vector<Trial> trials_;
};

}  // namespace

SearchResult search(const Measurements& model, const Budget& budget) {
  return Search(model).run(budget);
}

}  // namespace ingot::quant
