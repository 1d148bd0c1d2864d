#pragma once

#include <deque>
#include <optional>

#include "base/log.h"
#include "engine/device/paired_device.h"
#include "kvcache/tiers/block_folder.h"
#include "kvcache/tiers/disk_cache.h"
#include "tests/support/temp_folder.h"
#include "tests/unit/engine_scheduler/rig.h"

namespace hearth::engine {

using namespace std::chrono_literals;

// In blocks of four tokens.
struct TierSizes {
  std::uint32_t device = 16;
  std::uint32_t context = 8;
  std::uint32_t host = 0;
  std::uint32_t disk = 0;
  Hash identity;
  std::uint32_t state = 0;
  Speculation speculation = Speculation::off;
  std::optional<std::uint32_t>
      draft_state;  // If this is set, there is a draft model, whose state takes so many blocks.
  // These are for a model that shares its daemon with others. Such a disk takes the place of `disk`.
  std::shared_ptr<kvcache::DiskCache> shared_disk;
  std::string name;
  const Clock* shared_clock = nullptr;
};

inline GenerationRequest turn_of(const std::string& owner, Tokens prompt,
                                 kvcache::SessionKind kind = kvcache::SessionKind::agent) {
  GenerationRequest request = greedy(std::move(prompt), 1);
  request.hints = {.owner = owner, .retention = 5min, .use = {.kind = kind}};
  return request;
}

inline GenerationRequest one_off(Token first, std::size_t tokens = 30) {
  return turn_of("side " + std::to_string(first), counting(tokens, first), kvcache::SessionKind::one_off);
}

inline std::uint64_t bytes_in(const std::filesystem::path& folder) {
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    bytes += entry.is_regular_file() ? (entry.file_size() + 4095) / 4096 * 4096 : 0;
  }
  return bytes;
}

// A scheduler with real lower tiers, whose threads the test plays by hand. The folder and the clock outlive restarts.
class TierRig {
  // It comes first, so that it outlives the scheduler.
  std::unique_ptr<Device> served_;

 public:
  explicit TierRig(TierSizes initial) : sizes(std::move(initial)) {
    log::set_level(log::Level::error);
    start();
  }

  // Whatever the tiers' threads had yet to do is lost, as when the process is killed.
  void start() {
    tasks_ = {};
    scheduler.reset();
    auto model = std::make_unique<FakeDevice>(sizes.device, 16, sizes.identity, sizes.state);
    device = model.get();
    served_ = std::move(model);
    if (sizes.draft_state) {
      auto own = std::make_unique<FakeDevice>(sizes.device, 16, Hash(), *sizes.draft_state);
      draft = own.get();
      served_ = pair_devices(std::move(served_), std::move(own));
    }
    kvcache::HierarchySettings tiers;
    if (sizes.host > 0) {
      tiers.lower.push_back({.tier = Tier::host,
                             .blocks = sizes.host,
                             .store = kvcache::host_store(*served_, served_->info().block_bytes, sizes.host),
                             .post = poster(Tier::host)});
    }
    disk = sizes.shared_disk;
    tiers.outlives_unloading = disk != nullptr;
    if (sizes.disk > 0) {
      disk = std::make_shared<kvcache::DiskCache>(folder.path(), disk_cap(), 1, clock,
                                                  [this](const std::filesystem::path&) { return space; });
    }
    if (disk) {
      if (Result<kvcache::OpenedDisk> opened = disk->open(format(), sizes.name)) {
        tiers.lower.push_back({.tier = Tier::disk,
                               .blocks = opened->blocks,
                               .store = std::move(opened->store),
                               .contents = std::move(opened->contents),
                               .post = poster(Tier::disk)});
      } else {
        tiers.faults.disk = opened.error().message;
      }
    }
    scheduler.emplace(*served_, sizes.context * FakeDevice::block_tokens,
                      sizes.shared_clock != nullptr ? *sizes.shared_clock : clock, std::move(tiers), sizes.speculation);
  }

  void stop() {
    scheduler->shut_down();
    drain();
    REQUIRE_FALSE(scheduler->wait_for_work());
    CHECK(scheduler->stats().kv_active_tokens == 0);
    scheduler.reset();
  }

  void restart() {
    stop();
    start();
  }

  std::shared_ptr<Recorder> submit(GenerationRequest request) {
    auto recorder = std::make_shared<Recorder>();
    recorder->prompt = request.prompt;
    recorder->id = scheduler->submit(std::move(request), recorder);
    return recorder;
  }

  void step() {
    scheduler->step();
    if (const Status sound = scheduler->audit(); !sound) {
      FAIL(sound.error().message);
    }
  }

  // False if the tier's thread has nothing to do.
  bool work(Tier tier) {
    if (tasks_[tier].empty()) {
      return false;
    }
    tasks_[tier].front()();
    tasks_[tier].pop_front();
    return true;
  }

  void drain() {
    for (int steps = 0;; ++steps) {
      REQUIRE(steps < 5000);
      step();
      // The second step sees what the first one's endings have left to save.
      step();
      bool worked = false;
      while (work(Tier::host) || work(Tier::disk)) {
        worked = true;
      }
      if (!worked && scheduler->stats().running + scheduler->stats().waiting == 0) {
        break;
      }
    }
    // Checkpoints hold their blocks while they wait for the disk.
    const bool may_wait = disk && served_->info().state_blocks > 0;
    CHECK((may_wait || scheduler->stats().kv_active_tokens == 0));
  }

  // Lets every session go idle.
  void rest() {
    clock.advance(kvcache::session_idle_time);
    drain();
    CHECK(scheduler->stats().kv_active_tokens == 0);
  }

  GenerationSummary run(GenerationRequest request) {
    const std::uint32_t reply_tokens = request.max_new_tokens;
    const auto recorder = submit(std::move(request));
    drain();
    CHECK(recorder->replied_correctly(reply_tokens));
    return recorder->summary;
  }

  Result<LeaseInfo> promise(const std::string& owner, const Tokens& tokens, Duration ttl = 1h,
                            const std::string& name = "") {
    return scheduler->lease({.tokens = tokens, .owner = owner, .name = name, .ttl = ttl});
  }

  [[nodiscard]] TierTokens resident(const Tokens& tokens) const { return scheduler->resident({}, tokens); }
  [[nodiscard]] std::uint64_t disk_cap() const { return kvcache::disk_bytes_for(format(), sizes.disk); }

  [[nodiscard]] std::vector<std::filesystem::path> block_files() const {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
      if (entry.path().extension() == ".kv") {
        files.push_back(entry.path());
      }
    }
    return files;
  }

  // The file of the block that ends with the last of `tokens`.
  [[nodiscard]] std::filesystem::path file_of(const Tokens& tokens) const {
    const auto path = kvcache::KeyPath::of(chain(sizes.identity, Hash()), tokens, FakeDevice::block_tokens);
    return folder.path() / sizes.identity.hex() / (kvcache::block_key(path.before_tail(), path.tail).hex() + ".kv");
  }

  TierSizes sizes;
  testing::TempFolder folder;
  FakeClock clock;
  std::filesystem::space_info space{.capacity = 1U << 30U, .free = 1U << 30U, .available = 1U << 30U};
  std::shared_ptr<kvcache::DiskCache> disk;
  FakeDevice* device = nullptr;
  FakeDevice* draft = nullptr;
  std::optional<Scheduler> scheduler;

 private:
  [[nodiscard]] kvcache::BlockFormat format() const {
    return {.identity = served_->info().about.identity,
            .block_tokens = FakeDevice::block_tokens,
            .block_bytes = served_->info().block_bytes};
  }

  std::function<void(std::function<void()>)> poster(Tier tier) {
    return [this, tier](std::function<void()> task) { tasks_[tier].push_back(std::move(task)); };
  }

  // After the scheduler, since they hold blocks of its cache.
  kvcache::ByTier<std::deque<std::function<void()>>> tasks_;
};

}  // namespace hearth::engine
