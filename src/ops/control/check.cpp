#include "ops/control/check.h"

namespace ingot {
namespace {

/// In the order of `Requirement::Kind`.
std::vector<std::string> kind_names() { return {"equal", "broadcastable", "at_least"}; }

/// Its input lists the requirement's two sides, then the sizes of each shape in its message.
class Check final : public Operator {
 public:
  explicit Check(AttributeReader& attributes)
      : kind_(static_cast<Requirement::Kind>(attributes.take_choice("kind", kind_names()))),
        message_(attributes.take<std::string>("message").value_or("")),
        ranks_(attributes.take_required<Ints>("ranks")) {}

  void infer(Inference& inference) const override {
    const Shape sizes = inference.inputs[0].known_integers().value_or(Shape());
    if (sizes.size() < 2) fail("its input must be known as formulas");
    Requirement requirement{kind_, sizes[0], sizes[1], message_, {}};
    int64_t next = 2;
    for (const int64_t rank : ranks_) {
      if (rank < 0 || rank > std::ssize(sizes) - next) fail("its input is too short");
      requirement.shapes.push_back(axes_of(sizes, next, next + rank));
      next += rank;
    }
    inference.requirements.push_back(requirement);
    inference.add_output(DataType::boolean, {}).sizes = Shape{1};
  }

  void reference(InputTensors /*inputs*/, OutputTensors outputs) const override {
    set_integer(outputs[0], 0, 1);
  }

 private:
  Requirement::Kind kind_;
  std::string message_;
  Ints ranks_;
};

}  // namespace

void add_check(NodeBuilder& build, const Requirement& requirement) {
  const Dim margin = requirement.left - requirement.right;
  const bool is_bound = requirement.kind == Requirement::Kind::at_least;
  if (margin == 0 || (is_bound && margin.is_never_negative())) return;
  Shape sizes{requirement.left, requirement.right};
  if (is_static(sizes)) {
    if (!requirement.holds({})) throw Error(requirement.explain(requirement.shapes));
    return;
  }
  Ints ranks;
  for (const Shape& shape : requirement.shapes) {
    sizes.insert(sizes.end(), shape.begin(), shape.end());
    ranks.push_back(std::ssize(shape));
  }
  build.add(check_op_type, {build.integers(sizes)},
            {{"kind", kind_names()[static_cast<size_t>(requirement.kind)]},
             {"message", requirement.message},
             {"ranks", ranks}});
}

namespace {

const Registered<OperatorEntry> check_operators{operator_entry<Check>(check_op_type, 1, 1)};

}  // namespace
}  // namespace ingot
