#include "cuda/codegen/pointwise_source.h"

#include <ranges>
#include <set>

#include "cuda/codegen/program_source.h"
#include "plan/steps/pointwise.h"

namespace ingot::cuda {
namespace {

std::span<const Step> links_of(const Step& step) {
  const auto* tree = step.as<PointwiseTreeDesc>();
  return tree != nullptr ? std::span<const Step>(tree->links) : std::span(&step, 1);
}

bool has_vector_rows(const Operand& operand, int64_t width) {
  return width == 1 || moves_as_vector(operand, operand.shape.size() - 1, width);
}

/// Whether aligned runs of an inner buffer each come from one link, in one row.
bool is_written_in_runs(std::span<const Step> links, int buffer, int64_t width) {
  return std::ranges::all_of(links, [&](const Step& link) {
    const Operand& output = link.outputs[0];
    return output.buffer != buffer ||
           (output.shape.back().is_multiple_of(width) && has_vector_rows(output, width));
  });
}

/// The kernel names a thread's positions `at0`, `at1` and so on. An inner buffer of a tree becomes
/// a function from a place in it to the elements there.
class PointwiseWriter {
 public:
  PointwiseWriter(const Step& step, const ThreadTile& tile)
      : step_(step),
        links_(links_of(step)),
        root_(links_.back()),
        tile_(tile),
        width_(run_length_of(step)) {
    size_t next = 0;
    for (const Step& link : links_) {
      for (const Operand& input : link.inputs) {
        if (!is_inner(input)) slots_[&input] = next++;
      }
    }
    for (const Operand& output : root_.outputs) slots_[&output] = next++;
  }

  PointwiseSource write() {
    std::string body = positions();
    body += transposed_loads();
    body += tile_results();
    body += tile_stores();
    const std::string source = text(R"(using Index = {};
struct Arguments {{
  Index threads;
  Fault fault;
  void* addresses[{}];
  i64 sizes[{}];
}};
{}INLINE void run(const Arguments& a, u32 block) {{
  constexpr int N = {};
  constexpr int rows = {};
  Index index = Index(block) * blockDim.x + threadIdx.x;
  if (index >= a.threads) return;
  IndexCheck checked;
{}  checked.report(a.fault);
}}
)",
                                    has_small_indices() ? "u32" : "u64", slots_.size(),
                                    size_.count(), functions_, width_, tile_.rows, body);
    return {source, threads_, size_};
  }

 private:
  bool is_inner(const Operand& operand) const {
    const auto* tree = step_.as<PointwiseTreeDesc>();
    return tree != nullptr && tree->is_inner(operand.buffer);
  }

  /// Dividing in 32 bits is several times as fast.
  bool has_small_indices() const {
    return std::ranges::all_of(links_, [](const Step& link) {
      const Operand& output = link.outputs[0];
      const Dim end = output.offset + output.shape[0] * output.strides[0] + product(output.shape);
      return end.is_static() && end.value() < (int64_t{1} << 28);
    });
  }

  /// Takes a position among `count` out of the thread's number.
  std::string take(const Dim& count, bool is_last) {
    threads_ = threads_ * count;
    return is_last ? "i64(index)" : text("take_position<Index>(index, {})", size_.divisor(count));
  }

  std::string positions() {
    const Shape& shape = root_.outputs[0].shape;
    const size_t last = shape.size() - 1;
    const Dim runs = floor_div(shape[last], width_);
    // Eight threads side by side fill a line of the cache.
    int64_t side_by_side = width_ > 2 ? 8 : 16;
    if (runs.is_static() && runs.value() > 0 && runs.value() < 2 * side_by_side)
      side_by_side = runs.value();
    std::string code = text("  i64 at{} = {} * N;\n", last,
                            take(tile_.transposes ? side_by_side : runs, last == 0));
    if (tile_.row_axis) {
      const Dim tiles = floor_div(shape[*tile_.row_axis] + (tile_.rows - 1), tile_.rows);
      code += text("  const i64 first_row = {} * rows;\n", take(tiles, false));
    }
    if (tile_.transposes) {
      code += text("  at{} += {} * {} * N;\n", last,
                   take(floor_div(runs + (side_by_side - 1), side_by_side), false), side_by_side);
      code += text("  if (at{} >= {}) return;\n", last, size_(shape[last]));
    }
    for (size_t axis = last; axis-- > 0;) {
      if (axis == tile_.row_axis) continue;
      code += text("  const i64 at{} = {};\n", axis, take(shape[axis], axis == 0));
    }
    return code;
  }

  /// A pointer to the operand's element at the current positions, or its place in an inner buffer.
  std::string place_of(const Operand& operand) {
    std::string code = is_inner(operand) ? size_(operand.offset)
                                         : text("static_cast<{}*>(a.addresses[{}])",
                                                stored_name(operand.type), slots_.at(&operand));
    for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
      if (operand.strides[axis] != 0)
        code += text(" + at{} * {}", axis, size_(operand.strides[axis]));
    }
    return code;
  }

  bool is_read_down_rows(const Step& link, const Instruction& load) const {
    if (&link != &root_ || !tile_.transposes || tile_.rows == 1 || !load.lookups.empty())
      return false;
    const Operand& operand = link.inputs[load.input];
    return operand.strides.back() != 0 &&
           operand.shape[*tile_.row_axis].is_multiple_of(tile_.rows) &&
           moves_as_vector(operand, *tile_.row_axis, tile_.rows);
  }

  /// An input that is contiguous down the rows is read column by column, and turned in registers.
  std::string transposed_loads() {
    std::string code;
    for (const Instruction& load : root_.get<PointwiseDesc>().program) {
      if (load.kind != Instruction::Kind::load || !is_read_down_rows(root_, load)) continue;
      const Operand& operand = root_.inputs[load.input];
      code += text(R"(  Packed<{0}, rows> input{1}[N];
#pragma unroll
  for (int i = 0; i < N; ++i) {{
    const i64 at{2} = first_row;
    input{1}[i] = load<rows>({3} + i * {4});
  }}
)",
                   stored_name(operand.type), load.input, *tile_.row_axis, place_of(operand),
                   size_(operand.strides.back()));
    }
    return code;
  }

  std::string index_loads(const Step& link, const Instruction& load, int64_t width) {
    std::string code;
    for (const Lookup& lookup : load.lookups) {
      const Operand& indices = link.inputs[lookup.index_input];
      if (!has_vector_rows(indices, width)) continue;
      code +=
          text("  const auto indices{} = load<N>({});\n", lookup.index_input, place_of(indices));
    }
    return code;
  }

  /// The offset that the lookups add for element `element` of the thread's run.
  std::string looked_up(const Step& link, const Instruction& load, int64_t width,
                        const char* element) {
    std::string offset = "0";
    for (const Lookup& lookup : load.lookups) {
      const Operand& indices = link.inputs[lookup.index_input];
      const std::string index =
          has_vector_rows(indices, width)
              ? text("indices{}[{}]", lookup.index_input, element)
              : text("({})[{} * {}]", place_of(indices), element, size_(indices.strides.back()));
      offset += text(" + checked({}, {})", index, size_(lookup.size));
      offset += text(" * {}", size_(lookup.stride));
    }
    return offset;
  }

  /// An expression for `width` neighbouring elements from `place` on.
  std::string read(const Operand& operand, int64_t width) {
    if (!is_inner(operand)) return text("load<{}>(place)", width);
    return text("{}(a, place, checked)", reader_of(operand.buffer, width));
  }

  std::string load_statement(const Step& link, const Instruction& load, int64_t width) {
    const Operand& operand = link.inputs[load.input];
    const bool finds_whole_runs = std::ranges::all_of(load.lookups, [&](const Lookup& lookup) {
      return link.inputs[lookup.index_input].strides.back() == 0 &&
             lookup.stride.is_multiple_of(width);
    });
    const bool is_vector =
        finds_whole_runs && has_vector_rows(operand, width) &&
        (!is_inner(operand) || is_written_in_runs(links_, operand.buffer, width));
    const char* guard = load.lookups.empty() ? "" : "if (checked.is_valid()) ";
    const std::string start = place_of(operand);
    const std::string moved = looked_up(link, load, width, is_vector ? "0" : "i");
    if (is_vector) {
      return text(R"(  {0}<{1}, N> input{2} = {{}};
  {{
    const auto place = {3} + ({4});
    {5}input{2} = {6};
  }}
)",
                  is_inner(operand) ? "Elements" : "Packed", stored_name(operand.type), load.input,
                  start, moved, guard, read(operand, width));
    }
    const std::string stride = size_(operand.strides.back());
    return text(R"(  {0} input{1}[N] = {{}};
#pragma unroll
  for (int i = 0; i < N; ++i) {{
    const auto place = {2} + i * {3} + ({4});
    {5}input{1}[i] = {6}[0];
  }}
)",
                compute_type_name(operand.type), load.input, start, stride, moved, guard,
                read(operand, 1));
  }

  /// Statements that leave a link's run in `results`, and its further results in `results1` and on.
  std::string link_results(const Step& link, int64_t width, bool leaves_rounding) {
    const auto& desc = link.get<PointwiseDesc>();
    std::string code;
    for (const Instruction& load : desc.program) {
      if (load.kind == Instruction::Kind::load && !is_read_down_rows(link, load)) {
        code += index_loads(link, load, width);
        code += load_statement(link, load, width);
      }
    }
    code += "#pragma unroll\n  for (int i = 0; i < N; ++i) {\n";
    code += program_statements(
        desc.program, link.outputs[0].type, leaves_rounding, [&](const Instruction& load) {
          return text("input{}[i]{}", load.input, is_read_down_rows(link, load) ? "[row]" : "");
        });
    for (size_t i = 0; i < desc.further_results.size(); ++i) {
      const int position = desc.further_results[i];
      code += text("      results{}[row][i] = {};\n", i + 1,
                   stored_value(desc.program, position, link.outputs[i + 1].type));
    }
    return code + "  }\n";
  }

  /// The branch of an inner buffer's function that is taken where `link` has written.
  std::string branch_for(const Step& link, int64_t width, bool covers_rest) {
    const Operand& output = link.outputs[0];
    std::string code = text("  {{\n  Index rest = wanted - {};\n", size_(output.offset));
    std::string is_inside = text("wanted >= {} && rest == 0", size_(output.offset));
    for (size_t axis = 0; axis < output.shape.size(); ++axis) {
      code += text("  const i64 at{} = take_steps<Index>(rest, {});\n", axis,
                   size_.divisor(output.strides[axis]));
      is_inside += text(" && u64(at{}) < {}", axis, size_(output.shape[axis]));
    }
    return code + text("  if ({}) {{\n{}  return elements;\n  }}\n  }}\n",
                       covers_rest ? "true" : is_inside, link_results(link, width, false));
  }

  /// The name of the function that gives `width` elements of an inner buffer.
  std::string reader_of(int buffer, int64_t width) {
    std::vector<const Step*> writers;
    for (const Step& link : links_) {
      if (link.outputs[0].buffer == buffer) writers.push_back(&link);
    }
    // Buffers' own numbers would keep like steps from sharing a kernel.
    std::string name = text("link{}_by{}", writers.front() - links_.data(), width);
    if (!written_functions_.insert(name).second) return name;
    std::string branches;
    for (const Step* writer : std::views::reverse(writers)) {
      branches += branch_for(*writer, width, writer == writers.front());
    }
    functions_ += text(
        R"(INLINE Elements<{1}, {0}> {2}(const Arguments& a, Index wanted, IndexCheck& checked) {{
  constexpr int N = {0};
  Elements<{1}, N> elements;
  auto& results = elements.values;
{3}}}
)",
        width, stored_name(writers.front()->outputs[0].type), name, branches);
    return name;
  }

  bool rounds_in_store() const {
    return ends_in_quantization(root_.get<PointwiseDesc>().program) &&
           stores_vectors(root_.outputs[0]);
  }

  bool stores_vectors(const Operand& output) const {
    const std::optional<Lookup>& placement = root_.get<PointwiseDesc>().placement;
    return has_vector_rows(output, width_) &&
           (!placement || placement->stride.is_multiple_of(width_));
  }

  /// All loads come before the first store, which they could not be moved above.
  std::string tile_results() {
    std::string code;
    for (size_t i = 0; i < root_.outputs.size(); ++i) {
      code += text("  {} results{}[rows][N];\n",
                   rounds_in_store() ? "float" : compute_type_name(root_.outputs[i].type), i);
    }
    code +=
        "#pragma unroll\n  for (int row = 0; row < rows; ++row) {\n  auto& results = "
        "results0[row];\n";
    if (const auto axis = tile_.row_axis) {
      code += text("  const i64 at{} = min(first_row + row, {} - 1);\n", *axis,
                   size_(root_.outputs[0].shape[*axis]));
    }
    return code + link_results(root_, width_, rounds_in_store()) + "  }\n";
  }

  std::string tile_stores() {
    std::string code = "#pragma unroll\n  for (int row = 0; row < rows; ++row) {\n";
    if (const auto axis = tile_.row_axis) {
      code += text("    const i64 at{0} = first_row + row;\n    if (at{0} >= {1}) break;\n", *axis,
                   size_(root_.outputs[0].shape[*axis]));
    }
    for (size_t i = 0; i < root_.outputs.size(); ++i) {
      const Operand& output = root_.outputs[i];
      std::string place = place_of(output);
      if (const std::optional<Lookup>& lookup = root_.get<PointwiseDesc>().placement) {
        code += text(
            "    const i64 moved = checked(*({}), {}) * {};\n    if (!checked.is_valid()) break;\n",
            place_of(root_.inputs[lookup->index_input]), size_(lookup->size),
            size_(lookup->stride));
        place += " + moved";
      }
      code += stores_vectors(output) ? text("    {}({}, results{}[row]);\n",
                                            rounds_in_store() ? "store_rounded" : "store", place, i)
                                     : text("    store_strided({}, {}, results{}[row]);\n", place,
                                            size_(output.strides.back()), i);
      if (may_overflow_fp16(root_.get<PointwiseDesc>().program, root_.inputs, output.type) ||
          (output.type == DataType::float16 && links_.size() > 1)) {
        code += text("    check_fp16_range(results{}[row], a.fault);\n", i);
      }
    }
    return code + "  }\n";
  }

  const Step& step_;
  std::span<const Step> links_;
  const Step& root_;
  ThreadTile tile_;
  int64_t width_;
  /// Among the kernel's addresses.
  std::map<const Operand*, size_t> slots_;
  SizeArguments size_{"a.sizes"};
  Dim threads_ = 1;
  std::string functions_;
  std::set<std::string> written_functions_;
};

}  // namespace

bool moves_as_vector(const Operand& operand, size_t axis, int64_t width) {
  for (size_t other = 0; other < operand.strides.size(); ++other) {
    if (other != axis && !operand.strides[other].is_multiple_of(width)) return false;
  }
  return operand.strides[axis] == 1 && operand.offset.is_multiple_of(width);
}

int64_t run_length_of(const Step& step) {
  const std::span<const Step> links = links_of(step);
  const Operand& output = step.outputs[0];
  const auto has_16_bits = [](const Operand& input) { return element_bytes(input.type) == 2; };
  const DataType narrowest =
      std::ranges::any_of(step.inputs, has_16_bits) ? DataType::float16 : output.type;
  int64_t width = vector_width(output.shape.back(), narrowest);
  // Threads that each compute several elements singly would read memory far apart.
  const auto breaks_runs = [&](const Operand& input) {
    const auto* tree = step.as<PointwiseTreeDesc>();
    return tree != nullptr && tree->is_inner(input.buffer) && input.strides.back() == 1 &&
           !is_written_in_runs(links, input.buffer, width);
  };
  while (width > 1 && std::ranges::any_of(links.back().inputs, breaks_runs)) width /= 2;
  return width;
}

PointwiseSource write_pointwise_source(const Step& step, const ThreadTile& tile) {
  return PointwiseWriter(step, tile).write();
}

std::string pointwise_kernel_text(std::span<const PointwiseSource> parts) {
  std::string definitions;
  std::string members;
  std::string calls;
  for (size_t i = 0; i < parts.size(); ++i) {
    definitions += text("namespace part{} {{\n{}}}\n", i, parts[i].text);
    members += text("  part{0}::Arguments of_part{0};\n", i);
    const std::string guard =
        i + 1 < parts.size() ? text("if (blockIdx.x < u32(batch.ends[{}])) ", i) : "";
    const std::string start = i > 0 ? text(" - u32(batch.ends[{}])", i - 1) : "";
    calls += text("  {0}return part{1}::run(batch.of_part{1}, blockIdx.x{2});\n", guard, i, start);
  }
  return text(R"(#include "cuda/codegen/pointwise.cuh"
{}struct Batch {{
  i64 follows_in_group;
  i64 ends[{}];
{}}};
extern "C" __global__ void __launch_bounds__({}) pointwise(const __grid_constant__ Batch batch) {{
  const ConcurrentGroupMember member(batch.follows_in_group);
{}}}
)",
              definitions, parts.size(), members, pointwise_block_threads, calls);
}

}  // namespace ingot::cuda
