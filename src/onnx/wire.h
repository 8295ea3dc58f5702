// Reading protocol buffers that may be damaged.
#pragma once

#include <protozero/pbf_reader.hpp>

#include "core/text.h"

namespace ingot {

/// One field of a message. protozero leaves the check of wire types to its caller, so this does it.
class WireField {
 public:
  WireField(protozero::pbf_reader& reader, const char* start) : reader_(reader), start_(start) {}

  uint32_t number() const { return reader_.tag(); }
  bool was_read() const { return was_read_; }

  int64_t integer() { return take(protozero::pbf_wire_type::varint).get_int64(); }
  float real() { return take(protozero::pbf_wire_type::fixed32).get_float(); }
  std::string_view bytes() {
    const auto view = take(protozero::pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  std::string string() { return std::string(bytes()); }
  /// The whole field as it is stored, with its number.
  std::string_view encoded() {
    was_read_ = true;
    reader_.skip();
    return {start_, reader_.data().data()};
  }

  /// These take a repeated field, packed or not.
  void append_to(std::vector<int64_t>& list) {
    if (!is_packed()) return list.push_back(integer());
    for (const int64_t value : take(reader_.wire_type()).get_packed_int64()) list.push_back(value);
  }
  void append_to(std::vector<float>& list) {
    if (!is_packed()) return list.push_back(real());
    for (const float value : take(reader_.wire_type()).get_packed_float()) list.push_back(value);
  }
  void append_to(std::vector<double>& list) {
    if (!is_packed()) return list.push_back(take(protozero::pbf_wire_type::fixed64).get_double());
    for (const double value : take(reader_.wire_type()).get_packed_double()) list.push_back(value);
  }

 private:
  bool is_packed() const {
    return reader_.wire_type() == protozero::pbf_wire_type::length_delimited;
  }

  protozero::pbf_reader& take(protozero::pbf_wire_type type) {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    was_read_ = true;
    return reader_;
  }

  protozero::pbf_reader& reader_;
  const char* start_;
  bool was_read_ = false;
};

/// Calls `visit` with each `WireField` of `message`, and skips those that it leaves unread.
template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
      WireField field(reader, start);
      visit(field);
      if (!field.was_read()) reader.skip();
    }
  } catch (const protozero::end_of_buffer_exception&) {
    fail("the data ends in the middle of a field, so it is cut short or damaged");
  } catch (const protozero::exception&) {
    fail("the data is not a valid protocol buffer");
  }
}

}  // namespace ingot
