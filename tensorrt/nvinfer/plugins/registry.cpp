#include "nvinfer/plugins/registry.h"

#include <algorithm>
#include <mutex>

#include "nvinfer/reporter.h"

namespace ingot::tensorrt {
namespace {

bool is_of_version_3(const nv::IPluginCreatorInterface& creator) {
  return text_or_empty(creator.getInterfaceInfo().kind) == "PLUGIN CREATOR_V3ONE";
}

class Registry final : public Reporting<nv::IPluginRegistry> {
 public:
  Registry() : Reporting(Reporter(nullptr)) {}

  bool registerCreator(nv::IPluginCreatorInterface& creator,
                       const char* name_space) noexcept override {
    return reporter.guard(false, [&] {
      RegisteredCreator entry;
      const auto identity_of = [&](const auto& own) {
        return PluginIdentity{from_nv(own.getPluginName()), from_nv(own.getPluginVersion()),
                              text_or_empty(name_space)};
      };
      if (is_of_version_3(creator)) {
        entry.version_3 = static_cast<nv::IPluginCreatorV3One*>(&creator);
        entry.identity = identity_of(*entry.version_3);
      } else {
        entry.version_2 = static_cast<nv::IPluginCreator*>(&creator);
        entry.identity = identity_of(*entry.version_2);
        entry.version_2->setPluginNamespace(name_space != nullptr ? name_space : "");
      }
      const std::lock_guard lock(mutex_);
      // A header that registers its plugin does so for each file that includes it.
      if (std::ranges::count(entries_, entry.identity, &RegisteredCreator::identity) > 0)
        return false;
      entries_.push_back(entry);
      update_lists();
      return true;
    });
  }

  bool deregisterCreator(const nv::IPluginCreatorInterface& creator) noexcept override {
    return reporter.guard(false, [&] {
      const std::lock_guard lock(mutex_);
      const size_t count =
          std::erase_if(entries_, [&](const auto& entry) { return entry.creator() == &creator; });
      update_lists();
      return count > 0;
    });
  }

  nv::IPluginCreatorInterface* getCreator(const char* name, const char* version,
                                          const char* name_space) noexcept override {
    return reporter.or_null([&] {
      const PluginIdentity wanted{from_nv(name), from_nv(version), text_or_empty(name_space)};
      const std::lock_guard lock(mutex_);
      const auto found = std::ranges::find(entries_, wanted, &RegisteredCreator::identity);
      return found != entries_.end() ? found->creator() : nullptr;
    });
  }

  nv::IPluginCreator* getPluginCreator(const char* name, const char* version,
                                       const char* name_space) noexcept override {
    nv::IPluginCreatorInterface* found = getCreator(name, version, name_space);
    // Most programs go on with the null, so this is their only hint.
    return Reporter(getLogger()).or_null([&] {
      if (found == nullptr || is_of_version_3(*found)) {
        refuse(
            "no IPluginCreator is registered for ",
            PluginIdentity{text_or_empty(name), text_or_empty(version), text_or_empty(name_space)});
      }
      return static_cast<nv::IPluginCreator*>(found);
    });
  }

  nv::IPluginCreatorInterface* const* getAllCreators(int32_t* count) const noexcept override {
    return listed(all_, count);
  }
  nv::IPluginCreator* const* getPluginCreatorList(int32_t* count) const noexcept override {
    return listed(of_version_2_, count);
  }

  std::vector<RegisteredCreator> entries() const {
    const std::lock_guard lock(mutex_);
    return entries_;
  }

 private:
  template <class Creator>
  Creator* const* listed(const std::vector<Creator*>& creators, int32_t* count) const {
    const std::lock_guard lock(mutex_);
    if (count != nullptr) *count = static_cast<int32_t>(creators.size());
    return creators.data();
  }

  void update_lists() {
    all_.clear();
    of_version_2_.clear();
    for (const RegisteredCreator& entry : entries_) {
      all_.push_back(entry.creator());
      if (entry.version_2 != nullptr) of_version_2_.push_back(entry.version_2);
    }
  }

  mutable std::mutex mutex_;
  std::vector<RegisteredCreator> entries_;
  std::vector<nv::IPluginCreatorInterface*> all_;
  std::vector<nv::IPluginCreator*> of_version_2_;
};

/// Never destroyed, as a program's static objects use it.
Registry& registry() {
  static auto* one = new Registry;
  return *one;
}

}  // namespace

nv::IPluginCreatorInterface* RegisteredCreator::creator() const {
  if (version_2 != nullptr) return version_2;
  return version_3;
}

std::span<const nv::PluginField> RegisteredCreator::fields() const {
  return fields_in(version_2 != nullptr ? version_2->getFieldNames() : version_3->getFieldNames());
}

std::vector<RegisteredCreator> registered_creators() { return registry().entries(); }

std::optional<RegisteredCreator> find_creator(const PluginIdentity& identity) {
  std::vector<RegisteredCreator> alike;
  for (const RegisteredCreator& entry : registered_creators()) {
    if (entry.identity == identity) return entry;
    if (entry.identity.name == identity.name && entry.identity.version == identity.version)
      alike.push_back(entry);
  }
  return alike.size() == 1 ? std::optional(alike[0]) : std::nullopt;
}

}  // namespace ingot::tensorrt

nvinfer1::IPluginRegistry* getPluginRegistry() noexcept { return &ingot::tensorrt::registry(); }
