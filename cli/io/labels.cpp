#include "io/labels.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numeric>
#include <sstream>

#include "io/elements.h"
#include "io/platform.h"
#include "io/shapes.h"
#include "io/terminal.h"

namespace ingot::cli {
namespace {

void append_utf8(std::string& text, uint32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  int trailing = 1 + int(code >= 0x800) + int(code >= 0x10000);
  text.push_back(static_cast<char>((0xFF80 >> trailing) | (code >> (6 * trailing))));
  while (trailing-- > 0)
    text.push_back(static_cast<char>(0x80 | ((code >> (6 * trailing)) & 0x3F)));
}

std::string from_utf16(const std::string& bytes) {
  const size_t high = bytes[0] == '\xFE' ? 0 : 1;
  const auto unit_at = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(bytes[at + high]) << 8 | static_cast<uint8_t>(bytes[at + 1 - high]);
  };
  std::string text;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
    uint32_t code = unit_at(at);
    if (code >> 10 == 0x36 && at + 3 < bytes.size()) {  // The first of a surrogate pair.
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit_at(at) & 0x3FF));
    }
    append_utf8(text, code);
  }
  return text;
}

/// Axes of size 1 may follow the classes, as in [batch, classes, 1, 1].
bool has_classes(const Tensor& output, int64_t count) {
  std::vector<int64_t> shape = output.shape();
  while (shape.size() > 1 && shape.back() == 1 && count != 1) shape.pop_back();
  return !shape.empty() && shape.back() == count;
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) {
  std::ostringstream content;
  if (!(content << std::ifstream(path_of(path), std::ios::binary).rdbuf())) {
    throw Error("cannot read labels from " + in_quotes(path) + ": it is missing or empty");
  }
  std::string text = content.str();
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = from_utf16(text);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  constexpr const char* blanks = " \t\r\n";
  text.erase(text.find_last_not_of(blanks) + 1);
  std::istringstream lines(text);
  const char line_end = text.find('\n') == std::string::npos ? '\r' : '\n';
  std::vector<std::string> labels;
  for (std::string line; std::getline(lines, line, line_end);) {
    labels.push_back(line.erase(line.find_last_not_of(blanks) + 1));
  }
  if (labels.empty()) throw Error(in_quotes(path) + " holds no labels");
  return labels;
}

void print_top_classes(const Engine& engine, const Outputs& outputs,
                       const std::vector<std::string>& labels, int count) {
  const int64_t classes = std::ssize(labels);
  std::vector<Row> rows{{"Output", "Sample", "Class", "Score", "Label"}};
  std::vector<std::string> misfits;
  for (const TensorInfo& info : engine.outputs()) {
    const Tensor& scores = outputs.at(info.name);
    if (!has_classes(scores, classes)) {
      misfits.push_back(in_quotes(info.name) + " is " + shape_text(scores.shape()));
      continue;
    }
    for (int64_t first = 0; first < scores.element_count(); first += classes) {
      std::vector<int64_t> ranking(classes);
      std::iota(ranking.begin(), ranking.end(), 0);
      std::ranges::stable_sort(ranking, std::greater(), [&](int64_t label) {
        const double score = scores.get(first + label);
        return std::isnan(score) ? -HUGE_VAL : score;
      });
      ranking.resize(std::min<int64_t>(count, classes));
      for (const int64_t label : ranking) {
        rows.push_back({info.name, std::to_string(first / classes), std::to_string(label),
                        text_at(scores, first + label), labels[label]});
      }
    }
  }
  if (misfits.size() == outputs.size()) {
    throw Error("there are " + std::to_string(classes) +
                " labels, but no output has as many classes: " + joined(misfits, ", "));
  }
  std::cout << '\n';
  print_table(rows, {1, 2, 3});
}

}  // namespace ingot::cli
