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
    for (const std::optional<bool>& pin : model.pins)
      narrowest_.push_back(rung_of(pin.value_or(true)));
    rank_moves();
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
  /// Widens one layer.
  struct Move {
    size_t layer;
    Rung rung;
  };

  double cost_of(size_t layer, Rung rung) const {
    if (rung == Rung::eight_bits) return 0;
    return std::max(rung == Rung::wide ? model_.costs[layer] : model_.middles[layer].value().cost,
                    0.0);
  }

  double error_of(size_t layer, Rung rung, size_t slice) const {
    if (rung == Rung::wide) return 0;
    return rung == Rung::eight_bits ? model_.sensitivities[layer][slice]
                                    : model_.middles[layer].value().errors[slice];
  }

  double added_cost(const Recipe& recipe, Move move) const {
    return cost_of(move.layer, move.rung) - cost_of(move.layer, recipe[move.layer]);
  }

  double removed_error(const Recipe& recipe, Move move, size_t slice) const {
    return error_of(move.layer, recipe[move.layer], slice) - error_of(move.layer, move.rung, slice);
  }

  /// Orders the moves by the error that they remove for each unit of time. Those that cost none
  /// come first.
  void rank_moves() {
    Recipe recipe = narrowest_;
    std::vector<Move> left;
    Errors total(model_.sensitivities.front().size());
    for (size_t layer = 0; layer < recipe.size(); ++layer) {
      for (size_t slice = 0; slice < total.size(); ++slice)
        total[slice] += error_of(layer, recipe[layer], slice);
      if (model_.pins[layer]) continue;
      left.push_back({layer, Rung::wide});
      if (const auto& middle = model_.middles[layer]) left.push_back({layer, middle->rung});
    }
    while (!left.empty()) {
      const Move best = std::ranges::max(left, {}, [&](Move move) {
        // Weighting each slice by its error makes the worst ones count most.
        double gain = 0;
        for (size_t slice = 0; slice < total.size(); ++slice) {
          gain += std::max(total[slice], 0.0) * removed_error(recipe, move, slice);
        }
        const double cost = added_cost(recipe, move);
        return std::pair(cost <= 0 && gain >= 0, cost <= 0 ? gain : gain / cost);
      });
      for (size_t slice = 0; slice < total.size(); ++slice)
        total[slice] -= removed_error(recipe, best, slice);
      if (added_cost(recipe, best) <= 0 && free_moves_ == ranking_.size()) ++free_moves_;
      ranking_.push_back(best);
      recipe[best.layer] = best.rung;
      std::erase_if(left, [&](Move move) { return move.rung <= recipe[move.layer]; });
    }
  }

  Recipe with_first_widened(size_t count) const {
    Recipe recipe = narrowest_;
    for (const Move move : std::span(ranking_).first(count)) recipe[move.layer] = move.rung;
    return recipe;
  }

  /// Makes, in order, each move that still fits. Returns the recipe and its modelled cost.
  std::pair<Recipe, double> within_cost(double allowance) const {
    Recipe recipe = narrowest_;
    double spent = 0;
    for (const Move move : ranking_) {
      const double cost = std::max(added_cost(recipe, move), 0.0);
      if (spent + cost > allowance) continue;
      spent += cost;
      recipe[move.layer] = move.rung;
    }
    return {recipe, spent};
  }

  Trial trial_of(const Recipe& recipe) {
    const auto found = std::ranges::find(trials_, recipe, &Trial::recipe);
    if (found != trials_.end()) return *found;
    const Trial trial{recipe, model_.latency_ratio(recipe), model_.error(recipe)};
    log(LogLevel::debug, "{} layers in 8 bits: {:.3f} times the latency, error {:.3g}",
        std::ranges::count(recipe, Rung::eight_bits), trial.latency_ratio, trial.error);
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
    size_t low = free_moves_;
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
  std::vector<Move> ranking_;
  size_t free_moves_ = 0;
  std::vector<Trial> trials_;
};

}  // namespace

SearchResult search(const Measurements& model, const Budget& budget) {
  return Search(model).run(budget);
}

}  // namespace ingot::quant
