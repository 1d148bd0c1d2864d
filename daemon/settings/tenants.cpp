#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "daemon/settings/sections.h"
#include "daemon/settings/values.h"

namespace hearth::settings {
namespace {

constexpr double share_not_set = -1;
constexpr double rounding_slack = 1e-9;

Status apply(const ConfigEntry& entry, const Environment& environment, Tenant& tenant) {
  const Value value{.text = trim(entry.text), .choices = "low|normal|high", .environment = environment};
  const std::string name = to_lower_ascii(entry.key);
  if (name == "priority") {
    constexpr std::array priorities{engine::Priority::low, engine::Priority::normal, engine::Priority::high};
    HEARTH_ASSIGN(const std::size_t index, choice_index(value));
    tenant.policy.priority = priorities.at(index);
    return {};
  }
  if (name == "share") {
    return read_share(value.text, tenant.policy.share);
  }
  if (name != "key") {
    return fail(ErrorCode::invalid,
                "a tenant has only key, priority and share; other settings go above the first section");
  }
  if (tenant.name == default_tenant) {
    return fail(ErrorCode::invalid, "the default tenant's key is the setting api_key");
  }
  return read_key(value, tenant.key);
}

Status check_newcomer(const Tenant& tenant, std::span<const Tenant> earlier) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  };
  if (tenant.name.empty() || !std::ranges::all_of(tenant.name, is_plain)) {
    return fail(ErrorCode::invalid, "a tenant's name has only letters, digits, dashes and underscores");
  }
  if (tenant.key.empty()) {
    return fail(ErrorCode::invalid, "the tenant {} needs a key", tenant.name);
  }
  if (const auto twin = std::ranges::find(earlier, tenant.key, &Tenant::key); twin != earlier.end()) {
    return fail(ErrorCode::invalid, "the tenants {} and {} have the same key", twin->name, tenant.name);
  }
  return {};
}

Status divide_shares(std::vector<Tenant>& tenants, const std::filesystem::path& file) {
  double given = 0;
  for (const Tenant& tenant : tenants) {
    given += std::max(tenant.policy.share, 0.0);
  }
  if (given > 1 + rounding_slack) {
    return fail(ErrorCode::invalid, "{}: the tenants' shares add up to {:.0f}%, but the most is 100%", file.string(),
                given * 100);
  }
  const auto others = static_cast<double>(
      std::ranges::count(tenants, share_not_set, [](const Tenant& one) { return one.policy.share; }));
  for (Tenant& tenant : tenants) {
    if (tenant.policy.share == share_not_set) {
      tenant.policy.share = std::max(1 - given, 0.0) / others;
    }
  }
  return {};
}

}  // namespace

Result<std::vector<Tenant>> read_tenants(const std::vector<Section>& sections, const std::filesystem::path& file,
                                         const std::string& owner_key, const Environment& environment) {
  std::vector<Tenant> tenants{
      {.name = std::string(default_tenant), .key = owner_key, .policy = {.share = share_not_set}}};
  for (const Section& section : sections) {
    const bool is_default = section.name == default_tenant;
    Tenant& tenant = is_default
                         ? tenants.front()
                         : tenants.emplace_back(Tenant{.name = section.name, .policy = {.share = share_not_set}});
    for (const ConfigEntry& entry : section.entries) {
      if (const Status applied = apply(entry, environment, tenant); !applied) {
        return entry_error(file, entry, applied.error());
      }
    }
    if (const Status sound =
            is_default ? Status() : check_newcomer(tenant, std::span(tenants).first(tenants.size() - 1));
        !sound) {
      return fail(ErrorCode::invalid, "{}:{}: {}", file.string(), section.line, sound.error().message);
    }
  }
  HEARTH_TRY(divide_shares(tenants, file));
  return tenants;
}

}  // namespace hearth::settings
