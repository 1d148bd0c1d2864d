#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/environment.h"
#include "base/log.h"
#include "base/result.h"
#include "engine/api/load.h"
#include "session/clients/client_table.h"

namespace hearth::settings {

// In dollars: for a million tokens, and for an hour of computing.
struct Prices {
  double input = 0;
  double cache_read = 0;
  double output = 0;
  double per_hour = 0;
  std::optional<double> cache_write;
  std::optional<double> long_cache_write;
};

constexpr std::string_view default_tenant = "default";

struct Tenant {
  std::string name;
  std::string key;
  engine::Priority priority = engine::Priority::normal;
  double share = 1;  // of the room for promises
};

enum class UpstreamKind : std::uint8_t { llama, vllm, sglang, anthropic, openai };

struct Upstream {
  UpstreamKind kind = UpstreamKind::llama;
  std::string url;   // for openai it ends with the API's version, and for the others before it
  std::string name;  // KIND=URL
  std::string key;
  bool key_is_bearer = true;
  bool is_vendor = false;  // Anthropic or OpenAI itself

  [[nodiscard]] bool takes_tokens() const { return kind < UpstreamKind::anthropic; }
};

enum class ResponseCacheMode : std::uint8_t { off, exact, semantic };

struct ResponseCacheSettings {
  ResponseCacheMode mode = ResponseCacheMode::off;
  Duration ttl{};
  std::uint64_t size = 0;
  double threshold = 0;
  std::string tag;
  std::vector<std::string> exclude;  // regular expressions
  std::string embedding_model;
  std::optional<Upstream> embedding_server;
  double embedding_price = 0;  // for a million tokens
};

// Each member but the last three has a row in table.cpp, which holds its default. Zero or empty means automatic.
struct Settings {
  std::string model;
  std::filesystem::path state_dir;  // absolute
  std::uint16_t port = 0;
  std::string listen;
  std::vector<std::string> allowed_hosts;
  std::string api_key;
  std::uint32_t threads = 0;
  std::uint32_t context = 0;
  engine::DeviceChoice device = engine::DeviceChoice::automatic;
  engine::GpuMath gpu_math = engine::GpuMath::fast;
  engine::WeightMode weights = engine::WeightMode::q8;
  engine::KvType kv_type = engine::KvType::f16;
  std::uint64_t kv_memory = 0;
  std::uint64_t host_cache = 0;             // zero is off
  std::optional<std::uint64_t> disk_cache;  // zero is off
  Duration cache_retention{};
  engine::Eviction eviction = engine::Eviction::learned;
  engine::Speculation speculation = engine::Speculation::ngram;
  Duration keep_text{};   // zero is for ever
  std::string stability;  // "append" or "exact"
  std::string chat_format;
  Duration keep_alive{};  // of streams
  log::Level log_level = log::Level::info;
  Prices prices;
  std::uint32_t max_requests = 0;
  std::vector<Upstream> upstreams;
  Duration upstream_timeout{};
  std::filesystem::path upstream_ca;
  double keep_warm = 0;  // dollars a day
  ResponseCacheSettings response_cache;
  std::vector<std::pair<std::string, Prices>> model_prices;
  std::vector<Tenant> tenants;  // the default one first
  std::vector<session::ClientFact> client_facts;
};

struct Description {
  std::string_view flag;        // without the leading dashes: "state-dir"
  std::string_view value_name;  // "FOLDER", "append|exact"
  std::string help;             // ends with the default, if there is a fixed one
  bool repeatable = false;      // its values are joined by line breaks
};

// Every flag, "config" included.
[[nodiscard]] std::span<const Description> descriptions();

// `flags` holds the values that were given, by `Description::flag`. They outrank HEARTH_* variables, which outrank
// config.toml. A HEARTH_* variable that is no setting is logged as a warning.
[[nodiscard]] Result<Settings> resolve(const std::map<std::string, std::string>& flags,
                                       const Environment& environment = Environment::current());

}  // namespace hearth::settings
