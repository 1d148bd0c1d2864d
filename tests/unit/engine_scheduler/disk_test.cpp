#include <fstream>
#include <utility>

#include "base/files.h"
#include "base/text.h"
#include "tests/unit/engine_scheduler/tier_rig.h"

namespace hearth::engine {
namespace {

namespace fs = std::filesystem;

const Tokens saved_session = counting(22);

void flip_byte(const fs::path& path, std::uintmax_t offset) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  const int byte = file.get();
  file.seekp(static_cast<std::streamoff>(offset));
  file.put(static_cast<char>(byte ^ 1));
}

TEST_CASE("a session and its leases survive a restart, to the last token of a partly filled block") {
  TierRig rig({.disk = 100});
  const Time until = rig.promise("main", counting(18), 1h, "pin")->until;
  rig.run(turn_of("main", saved_session));
  rig.clock.advance(10min);
  rig.restart();
  const std::vector<LeaseInfo> leases = rig.scheduler->leases("main");
  REQUIRE(leases.size() == 1);
  CHECK(leases[0].name == "pin");
  CHECK(leases[0].until == until);
  CHECK(leases[0].resident == TierTokens{.disk = 18});
  CHECK(rig.scheduler->cached_prefix({}, saved_session) == 22);
  CHECK(rig.run(turn_of("main", counting(25))).restored.disk == 22);
  CHECK(rig.device->computed_tokens == 3);
}

TEST_CASE("a shared block is stored once, and one-off prompts not at all until they are promised") {
  TierRig rig({.disk = 100});
  for (Token first = 100; first < 500; first += 100) {
    rig.run(one_off(first));
  }
  CHECK(rig.scheduler->stats().tiers.disk.bytes_written == 0);

  Tokens sibling = counting(20);
  sibling.push_back(700);
  rig.run(turn_of("main", saved_session));
  rig.run(turn_of("sibling", sibling));
  CHECK(rig.block_files().size() == 7);
  CHECK(rig.scheduler->stats().tiers.disk.bytes_written == 7 * rig.device->info().block_bytes);

  REQUIRE(rig.promise("side 400", counting(30, 400)).ok());
  rig.drain();
  CHECK(rig.resident(counting(30, 400)).disk == 30);
}

TEST_CASE("a lost file costs its tokens and those after it, once") {
  TierRig rig({.disk = 100});
  rig.run(turn_of("main", saved_session));
  for (const std::uint32_t end : {12U, 22U}) {
    for (const bool while_running : {false, true}) {
      const std::vector<std::function<void(const fs::path&)>> harms{
          [](const fs::path& file) { flip_byte(file, fs::file_size(file) - 1); },
          [](const fs::path& file) { flip_byte(file, 70); },
          [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) - 1); },
          [](const fs::path& file) { fs::remove(file); },
          [&](const fs::path& file) {
            fs::copy_file(rig.file_of(counting(4)), file, fs::copy_options::overwrite_existing);
          }};
      for (const auto& harm : harms) {
        CAPTURE(end);
        CAPTURE(while_running);
        rig.restart();
        harm(rig.file_of(counting(end)));
        if (!while_running) {
          rig.start();
        }
        const GenerationSummary harmed = rig.run(turn_of("main", saved_session));
        CHECK(harmed.met_damage);
        CHECK(harmed.prompt.cached_tokens == (end - 1) / 4 * 4);
        rig.restart();
        const GenerationSummary healed = rig.run(turn_of("main", saved_session));
        CHECK_FALSE(healed.met_damage);
        CHECK(healed.restored.disk == 21);
      }
    }
  }
}

TEST_CASE("a kill at any point while a tail grows costs no token that was on the disk") {
  for (int tasks = 0; tasks < 5; ++tasks) {
    CAPTURE(tasks);
    TierRig rig({.disk = 16});
    rig.run(turn_of("a", counting(6)));
    rig.submit(turn_of("a", counting(11)));
    for (int step = 0; step < 5; ++step) {
      rig.step();
    }
    for (int task = 0; task < tasks; ++task) {
      rig.work(Tier::disk);
    }
    rig.start();
    CHECK(rig.resident(counting(11)).disk == (tasks == 0 ? 6 : 11));
    CHECK_FALSE(rig.run(turn_of("a", counting(14))).met_damage);
    CHECK(rig.block_files().size() == 4);
  }
}

TEST_CASE("what a kill leaves half written is cleared away, and a damaged list of leases costs no block") {
  TierRig rig({.disk = 100});
  rig.run(turn_of("main", saved_session));
  const fs::path draft = rig.file_of(counting(24)).string() + ".draft";
  std::ofstream(draft) << "half";
  flip_byte(draft.parent_path() / "leases", 20);
  rig.start();
  CHECK_FALSE(fs::exists(draft));
  CHECK(rig.scheduler->leases(std::nullopt).empty());
  CHECK(rig.resident(saved_session).disk == 22);
}

TEST_CASE("a full disk cache keeps what it has just written") {
  TierRig rig({.device = 8, .disk = 12});
  for (Token first = 0; first < 500; first += 100) {
    rig.run(turn_of(std::to_string(first), counting(30, first)));
    CHECK(rig.resident(counting(30, first)).disk == 30);
    CHECK(rig.block_files().size() <= 12);
  }
}

TEST_CASE("one cap covers the files of all models, at start too") {
  TierRig rig({.disk = 40});
  const auto fill = [&] {
    for (Token first = 0; first < 500; first += 100) {
      CHECK(rig.run(turn_of(std::to_string(first), counting(30, first))).prompt.cached_tokens == 0);
      CHECK(bytes_in(rig.folder.path()) <= rig.disk_cap());
      rig.clock.advance(1s);
    }
  };
  fill();
  rig.sizes = {.disk = 30, .identity = hash_text("other weights")};
  rig.restart();
  CHECK(rig.block_files().size() <= 30);
  CHECK(rig.block_files().size() >= 20);
  fill();

  rig.sizes.disk = 8;
  rig.restart();
  rig.drain();
  CHECK(rig.block_files().size() == 8);
  CHECK(rig.resident(counting(30, 400)).disk == 30);
}

TEST_CASE("erasing a session also erases what only it left under other weights") {
  TierRig rig({.disk = 100});
  Tokens sibling = counting(8);
  sibling.push_back(700);
  rig.run(turn_of("secret", saved_session));
  rig.run(turn_of("sibling", sibling));
  const fs::path leases = rig.file_of(sibling).parent_path() / "leases";
  rig.sizes.identity = hash_text("other weights");
  rig.restart();

  rig.disk->erase("stranger");
  CHECK(rig.block_files().size() == 7);
  CHECK(rig.disk->leases(std::nullopt).size() == 2);

  rig.disk->erase("secret");
  CHECK(rig.block_files().size() == 3);
  CHECK_FALSE(contains(*read_file(leases), "secret"));

  SUBCASE("the other session still has its tokens") {
    rig.sizes.identity = Hash();
    rig.restart();
    CHECK(rig.resident(sibling).disk == 9);
    CHECK(rig.scheduler->leases("sibling").size() == 1);
  }
  SUBCASE("what they shared goes with the last of them") {
    rig.disk->erase("sibling");
    CHECK_FALSE(fs::exists(leases.parent_path()));
    CHECK(rig.block_files().empty());
  }
}

TEST_CASE("among many leases, a new one is saved after a pause or at the end") {
  TierRig rig({.disk = 400});
  for (Token first = 0; first < 200; ++first) {
    REQUIRE(rig.promise(std::to_string(first), counting(2, first)).ok());
  }
  rig.drain();
  REQUIRE(rig.promise("late", counting(2, 300)).ok());
  rig.drain();
  std::size_t expected = 201;
  SUBCASE("killed at once") {
    expected = 200;
    rig.start();
  }
  SUBCASE("killed after the pause") {
    rig.clock.advance(kvcache::lease_saving_pause);
    rig.drain();
    rig.start();
  }
  SUBCASE("stopped") {
    rig.scheduler->shut_down();
    REQUIRE(rig.scheduler->wait_for_work());
    rig.restart();
  }
  CHECK(rig.scheduler->leases(std::nullopt).size() == expected);
}

TEST_CASE("a disk that fills up turns the tier off, and what it holds is still read") {
  TierRig rig({.device = 8, .disk = 100});
  rig.run(turn_of("main", saved_session));
  rig.space.available = 1U << 20U;
  rig.run(turn_of("late", counting(30, 100)));
  CHECK(rig.scheduler->stats().tiers.disk.fault.find("has only 1 MiB free") != std::string::npos);
  CHECK(rig.resident(counting(30, 100)) == TierTokens{.device = 30});
  CHECK_FALSE(rig.promise("late", counting(30, 100)).ok());
  CHECK(rig.run(turn_of("main", saved_session)).restored.disk == 21);
}

TEST_CASE("a disk that has room again comes back, and gets what it has missed") {
  TierRig rig({.disk = 100});
  const std::filesystem::space_info roomy = std::exchange(rig.space, {.capacity = 1U << 30U});
  rig.run(turn_of("main", saved_session));
  rig.clock.advance(1min);
  rig.drain();
  REQUIRE_FALSE(rig.scheduler->stats().tiers.disk.fault.empty());
  rig.space = roomy;
  SUBCASE("after a pause") {
    rig.clock.advance(1min);
    rig.drain();
    CHECK(rig.scheduler->stats().tiers.disk.fault.empty());
  }
  SUBCASE("at a stop") {
    rig.stop();
  }
  rig.start();
  CHECK(rig.resident(saved_session).disk == 22);
  CHECK(rig.scheduler->leases("main").size() == 1);
}

TEST_CASE("the cache folder may be deleted under a running daemon") {
  TierRig rig({.device = 8, .disk = 100});
  rig.run(turn_of("main", saved_session));
  fs::remove_all(rig.file_of(saved_session).parent_path());
  rig.run(turn_of("other", counting(30, 100)));
  CHECK(rig.run(turn_of("main", saved_session)).met_damage);
  rig.restart();
  CHECK(rig.resident(saved_session).disk == 22);
}

TEST_CASE("a device that fails a copy costs the disk neither its blocks nor its use") {
  TierRig rig({.disk = 32});
  rig.run(turn_of("kept", counting(20)));
  rig.restart();
  rig.device->before_move = []() -> Status { return fail(ErrorCode::internal, "the link is down"); };
  const auto failed = rig.submit(turn_of("kept", counting(20)));
  rig.drain();
  CHECK(failed->summary.error->message == "the link is down");
  rig.run(turn_of("unsaved", counting(20, 100)));
  CHECK(rig.resident(counting(20, 100)).disk == 0);

  rig.device->before_move = [] { return Status(); };
  CHECK(rig.run(turn_of("kept", counting(20))).restored.disk == 19);
  rig.run(turn_of("unsaved", counting(20, 100)));
  CHECK(rig.resident(counting(20, 100)).disk == 20);
}

}  // namespace
}  // namespace hearth::engine
