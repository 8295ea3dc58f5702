// What a step computes. The kinds are open: each is a struct in `plan/steps/`.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <typeindex>

#include "core/dim.h"

namespace ingot {

struct Step;

/// Holds a description of any kind. A kind is a plain struct with the member `name()`, and with
/// those of `Kind`'s other functions for which the default will not do.
class StepDesc {
 public:
  class Kind {
   public:
    virtual ~Kind() = default;

    /// "conv", "attention" and so on.
    virtual std::string name() const = 0;
    /// What sets the step apart besides its operands. It is part of the key of its timings.
    virtual std::string parameters(const Step& step) const = 0;
    /// For people, in place of the first output's shape and the parameters.
    virtual std::optional<std::string> summary(const Step& step) const = 0;
    /// The arithmetic that bounds its speed, with a multiply-add as two. Most kinds count none.
    virtual double operations(const Step& step, const SymbolValues& symbols) const = 0;
    virtual void check(const Step& step) const = 0;
    /// Whether its kernels may meet a `StepFault`.
    virtual bool may_fault() const = 0;
    /// A kind says so with a constant of this name.
    virtual bool is_on_host() const = 0;
    /// What back ends list its tactics under: by default, the struct's type.
    virtual std::type_index table_key() const = 0;
  };

  template <class Desc>
    requires requires(const Desc& desc) { desc.name(); }
  StepDesc(Desc desc)  // NOLINT(google-explicit-constructor)
      : kind_(std::make_shared<const Holder<Desc>>(std::move(desc))) {}

  const Kind* operator->() const { return kind_.get(); }
  template <class Desc>
  const Desc* as() const {
    const auto* holder = dynamic_cast<const Holder<Desc>*>(kind_.get());
    return holder != nullptr ? &holder->desc : nullptr;
  }

 private:
  template <class Desc>
  struct Holder final : Kind {
    explicit Holder(Desc held) : desc(std::move(held)) {}

    std::string name() const override { return desc.name(); }
    std::string parameters([[maybe_unused]] const Step& step) const override {
      if constexpr (requires { desc.parameters(step); }) return desc.parameters(step);
      return {};
    }
    std::optional<std::string> summary([[maybe_unused]] const Step& step) const override {
      if constexpr (requires { desc.summary(step); }) return desc.summary(step);
      return {};
    }
    double operations([[maybe_unused]] const Step& step,
                      [[maybe_unused]] const SymbolValues& symbols) const override {
      if constexpr (requires { desc.operations(step, symbols); }) {
        return desc.operations(step, symbols);
      }
      return 0;
    }
    void check([[maybe_unused]] const Step& step) const override {
      if constexpr (requires { desc.check(step); }) desc.check(step);
    }
    bool may_fault() const override {
      if constexpr (requires { desc.may_fault(); }) return desc.may_fault();
      return false;
    }
    bool is_on_host() const override {
      return requires { requires Desc::is_on_host; };
    }
    std::type_index table_key() const override {
      if constexpr (requires { desc.table_key(); }) return desc.table_key();
      return typeid(Desc);
    }

    Desc desc;
  };

  std::shared_ptr<const Kind> kind_;
};

}  // namespace ingot
