#include "kvcache/tiers/lease_file.h"

#include <map>
#include <random>

#include "base/files.h"
#include "base/text.h"
#include "tests/unit/engine_scheduler/tier_rig.h"

namespace hearth::engine {
namespace {

std::filesystem::path lease_file_of(const TierRig& rig) {
  return rig.folder.path() / rig.sizes.identity.hex() / "leases";
}

using Standings = std::multimap<std::string, std::pair<std::uint32_t, Time>>;

Standings standings_of(const TierRig& rig) {
  Standings all;
  for (const LeaseInfo& lease : rig.scheduler->leases(std::nullopt)) {
    all.emplace(lease.owner + "/" + lease.name, std::pair(lease.tokens, lease.until));
  }
  return all;
}

TEST_CASE("among many leases a turn only appends, and a torn end loses only the last record") {
  TierRig rig({.disk = 400});
  for (Token first = 100; first < 150; ++first) {
    REQUIRE(rig.promise(std::to_string(first), counting(6, first)).ok());
  }
  rig.run(turn_of("main", counting(10)));
  rig.restart();
  rig.run(turn_of("main", counting(14)));
  const Standings standings_before = standings_of(rig);
  const std::string before = *read_file(lease_file_of(rig));
  rig.run(turn_of("main", counting(20)));
  const Standings standings_after = standings_of(rig);
  const std::string after = *read_file(lease_file_of(rig));
  REQUIRE(after.starts_with(before));
  CHECK(after.size() - before.size() < 256);

  for (std::size_t size = before.size(); size <= after.size(); ++size) {
    REQUIRE(write_file_atomically(lease_file_of(rig), after.substr(0, size)).ok());
    rig.start();
    CHECK(standings_of(rig) == (size == after.size() ? standings_after : standings_before));
  }
}

TEST_CASE("erasing a session takes it out of the old records too") {
  TierRig rig({.disk = 100});
  const Tokens secret = counting(10, 700);
  // A lease holds the tokens of its last block as they are.
  const std::string_view last_tokens(reinterpret_cast<const char*>(&secret[8]), 2 * sizeof(Token));
  rig.run(turn_of("secret", secret));
  rig.run(turn_of("other", counting(10)));
  SUBCASE("while it has a lease") {}
  SUBCASE("after its lease has ended") {
    rig.clock.advance(10min);
    rig.run(turn_of("other", counting(12)));
  }
  REQUIRE(contains(*read_file(lease_file_of(rig)), last_tokens));
  rig.scheduler->erase("secret");
  rig.drain();
  const std::string file = *read_file(lease_file_of(rig));
  CHECK((contains(file, "other") && !contains(file, "secret") && !contains(file, last_tokens)));
}

TEST_CASE("a file of leases that was deleted is written whole again") {
  TierRig rig({.disk = 100});
  rig.run(turn_of("first", counting(10)));
  std::filesystem::remove(lease_file_of(rig));
  rig.run(turn_of("second", counting(10, 100)));
  CHECK(rig.scheduler->stats().tiers.disk.fault.empty());
  rig.start();
  CHECK(standings_of(rig).size() == 2);
}

TEST_CASE("through random turns, promises and evictions, a kill keeps the leases and finds no damage") {
  std::minstd_rand random(1);
  TierRig rig({.disk = 60});
  std::uintmax_t largest = 0;
  for (int round = 1; round <= 600; ++round) {
    const auto session = static_cast<Token>(random() % 12);
    const Tokens tokens = counting(2 + (random() % 28), session / 2 * 100);
    if (random() % 4 == 0) {
      static_cast<void>(rig.promise(std::to_string(session), tokens, 2min, "pin"));
    }
    CHECK_FALSE(rig.run(turn_of(std::to_string(session), tokens)).met_damage);
    largest = std::max(largest, std::filesystem::file_size(lease_file_of(rig)));
    if (round % 200 == 0) {
      Standings before = standings_of(rig);
      rig.start();
      CHECK(standings_of(rig) == before);
    }
    rig.clock.advance(10s);
  }
  CHECK(largest < 24'000);
}

}  // namespace
}  // namespace hearth::engine
