// Models with a state. The fake device stops the program if a state ever disagrees with the KV before it.

#include <random>
#include <set>

#include "tests/unit/engine_scheduler/tier_rig.h"

namespace hearth::engine {
namespace {

const TierSizes hybrid_sizes{.device = 200, .context = 60, .state = 2};

Tokens followed_by(Tokens tokens, const Tokens& more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
  return tokens;
}

// The last two tokens open the reply.
GenerationRequest hybrid_turn(const Tokens& prompt, std::uint32_t reply_tokens = 6,
                              const std::string& owner = "agent") {
  GenerationRequest request = turn_of(owner, prompt);
  request.max_new_tokens = reply_tokens;
  request.hints.use.head_tokens = 9;
  request.hints.messages_end = static_cast<std::uint32_t>(prompt.size() - 2);
  return request;
}

Tokens next_prompt(const Tokens& prompt, Token first) {
  return followed_by(followed_by(prompt, FakeDevice::expected_reply(prompt, 6)), counting(7, first));
}

TEST_CASE("a next turn, a retry and a new session each compute only their tail") {
  TierRig rig(hybrid_sizes);
  const Tokens prompt = counting(23);
  CHECK(rig.run(hybrid_turn(prompt)).stored_tokens == 28);
  CHECK(rig.run(hybrid_turn(next_prompt(prompt, 100))).prompt.cached_tokens == 28);
  CHECK(rig.run(hybrid_turn(prompt)).prompt.cached_tokens == 21);
  CHECK(rig.run(hybrid_turn(followed_by(counting(9), counting(9, 200)), 6, "other")).prompt.cached_tokens == 9);
}

TEST_CASE("after an interrupt, a new message resumes at the end of the last one") {
  TierRig rig(hybrid_sizes);
  Tokens prompt = counting(23);
  for (const Token first : {100, 200}) {
    rig.run(hybrid_turn(prompt));
    prompt = next_prompt(prompt, first);
  }
  const auto cut = rig.submit(hybrid_turn(prompt, 50));
  while (cut->reply.size() < 5) {
    rig.step();
  }
  rig.scheduler->cancel(cut->id);
  rig.drain();
  prompt.resize(prompt.size() - 2);
  CHECK(rig.run(hybrid_turn(followed_by(prompt, counting(8, 300)))).prompt.cached_tokens == prompt.size());
}

TEST_CASE("a fork between checkpoints tells how much matched, and leaves a checkpoint for the next") {
  TierRig rig(hybrid_sizes);
  rig.run(hybrid_turn(counting(40)));
  const GenerationSummary fork = rig.run(hybrid_turn(followed_by(counting(22), counting(9, 100))));
  CHECK(fork.prompt.cached_tokens == 9);
  CHECK(fork.matched_tokens == 22);
  CHECK(rig.run(hybrid_turn(followed_by(counting(22), counting(9, 200)))).prompt.cached_tokens == 22);
}

TEST_CASE("requests that arrive together compute their head once") {
  TierRig rig(hybrid_sizes);
  const auto first = rig.submit(hybrid_turn(followed_by(counting(9), counting(9, 100))));
  const auto second = rig.submit(hybrid_turn(followed_by(counting(9), counting(9, 200)), 6, "other"));
  rig.drain();
  CHECK((first->replied_correctly(6) && second->replied_correctly(6)));
  CHECK(second->summary.prompt.cached_tokens == 9);
}

TEST_CASE("a promise gets a checkpoint, counts its room, and keeps it through a flood") {
  TierRig rig({.device = 40, .context = 12, .state = 2});
  REQUIRE(rig.promise("agent", counting(14)).ok());
  CHECK(rig.scheduler->stats().promised_tokens == (4 + 1 + 2) * FakeDevice::block_tokens);
  rig.run(hybrid_turn(counting(30)));
  for (Token first = 100; first < 900; first += 100) {
    rig.run(hybrid_turn(counting(30, first), 6, std::to_string(first)));
  }
  CHECK(rig.run(hybrid_turn(followed_by(counting(14), counting(9, 50)))).prompt.cached_tokens == 14);
}

TEST_CASE("checkpoints come back from disk, and a damaged one falls back to the one before") {
  TierRig rig({.device = 40, .context = 20, .disk = 100, .state = 2});
  const Tokens prompt = counting(23);
  const Tokens next = next_prompt(prompt, 100);
  rig.run(hybrid_turn(prompt));
  rig.restart();
  REQUIRE(rig.resident(next).disk == 28);

  SUBCASE("whole") {
    const GenerationSummary summary = rig.run(hybrid_turn(next));
    CHECK(summary.prompt.cached_tokens == 28);
    CHECK(summary.restored.disk == 28);
    CHECK(rig.run(hybrid_turn(prompt)).prompt.cached_tokens == 21);
  }
  SUBCASE("damaged") {
    Tokens branch(next.begin(), next.begin() + 28);
    branch.resize(36, kvcache::state_token);
    std::filesystem::resize_file(rig.file_of(branch), 10);
    SUBCASE("and found at the next start") {
      rig.restart();
    }
    SUBCASE("and found when it is read") {}
    const GenerationSummary summary = rig.run(hybrid_turn(next));
    CHECK(summary.prompt.cached_tokens == 21);
    CHECK(summary.met_damage);
  }
}

TEST_CASE("checkpoints reach the disk when their session goes idle, and a kill before that is told apart") {
  TierRig rig({.device = 200, .context = 60, .disk = 200, .state = 2});
  Tokens prompt = counting(23);
  for (const Token first : {100, 200, 300}) {
    rig.run(hybrid_turn(prompt));
    prompt = next_prompt(prompt, first);
    rig.clock.advance(kvcache::session_idle_time - 1s);
    rig.drain();
  }
  CHECK(rig.block_files().empty());
  std::uint32_t expected = 54;
  SUBCASE("idle, and then killed") {
    rig.rest();
  }
  SUBCASE("stopped") {
    rig.stop();
  }
  SUBCASE("killed") {
    expected = 0;
  }
  SUBCASE("killed, and then stopped without the session coming back") {
    expected = 0;
    rig.start();
    rig.stop();
  }
  rig.start();
  const GenerationSummary summary = rig.run(hybrid_turn(prompt));
  CHECK(summary.restored.disk == expected);
  CHECK(summary.lost_checkpoint == (expected == 0));
  CHECK_FALSE(summary.met_damage);
  CHECK_FALSE(rig.run(hybrid_turn(prompt)).lost_checkpoint);
}

TEST_CASE("a session is not idle while its request runs") {
  TierRig rig({.device = 200, .context = 60, .disk = 200, .state = 2});
  const auto slow = rig.submit(hybrid_turn(counting(23), 20));
  while (!slow->finished) {
    rig.clock.advance(kvcache::session_idle_time);
    rig.step();
  }
  rig.drain();
  CHECK(rig.block_files().empty());
}

TEST_CASE("a kill never costs a busy session more than 4,096 tokens") {
  TierRig rig({.device = 3000, .context = 2600, .disk = 3000, .state = 2});
  Tokens prompt = counting(23);
  std::set<std::uint32_t> written;
  while (prompt.size() < 9000) {
    const std::uint32_t stored = rig.run(hybrid_turn(prompt)).stored_tokens;
    prompt = followed_by(next_prompt(prompt, 100), counting(700));
    written.insert(rig.resident(prompt).disk);
    CHECK(stored - rig.resident(prompt).disk <= 4096);
  }
  // One of these is 0.
  CHECK(written.size() == 3);
}

TEST_CASE("checkpoints that wait for the disk are written when their room is needed, and never evicted") {
  TierRig rig({.device = 30, .context = 16, .disk = 400, .state = 2});
  const Tokens prompt = counting(23);
  rig.run(hybrid_turn(prompt));
  for (Token first = 100; first < 600; first += 100) {
    rig.run(hybrid_turn(counting(40, first), 6, std::to_string(first)));
  }
  CHECK(rig.run(hybrid_turn(next_prompt(prompt, 900))).restored.disk == 28);
}

TEST_CASE("erasing a session frees its checkpoints") {
  TierRig rig({.device = 60, .context = 20, .disk = 100, .state = 2});
  rig.run(hybrid_turn(counting(23)));
  rig.rest();
  rig.run(hybrid_turn(next_prompt(counting(23), 100)));
  rig.scheduler->erase("agent");
  rig.rest();
  CHECK(rig.scheduler->stats().kv_idle_tokens == 0);
  CHECK(rig.block_files().empty());
}

TEST_CASE("thinning keeps few checkpoints, and no fork recomputes more than a turn beyond what it abandons") {
  std::vector<std::uint32_t> kept;
  for (std::uint32_t end = 100; end <= 100000; end += 100) {
    kept.push_back(end);
    kept = kvcache::thin_checkpoints(kept, end, 100);
  }
  CHECK(kept.size() <= 22);
  CHECK(kept.front() == 100);
  for (std::size_t index = 1; index < kept.size(); ++index) {
    CHECK(kept[index] - kept[index - 1] <= std::max(100U, 100000 - kept[index]));
  }
}

TEST_CASE("a state moves on only over accepted draft tokens") {
  TierRig rig({.device = 200, .context = 60, .state = 2, .speculation = Speculation::ngram});
  rig.device->next_token = [](Token last, std::uint64_t digest) {
    return digest % 7 == 0 ? static_cast<Token>(digest % 20) : (last + 1) % 20;
  };
  const auto reply = rig.submit(hybrid_turn(followed_by(counting(20), counting(20)), 150));
  rig.drain();
  const BackendStats stats = rig.scheduler->stats();
  CHECK((stats.accepted_draft_tokens > 0 && stats.accepted_draft_tokens < stats.draft_tokens));
  const auto next = rig.submit(hybrid_turn(followed_by(followed_by(reply->prompt, reply->reply), counting(5))));
  rig.drain();
  CHECK(next->summary.prompt.cached_tokens == 189);
}

TEST_CASE("random forks, cancels and restarts in a tight pool always give the right replies") {
  for (std::uint32_t seed = 1; seed <= 12; ++seed) {
    CAPTURE(seed);
    std::minstd_rand random(seed);
    TierRig rig({.device = 24 + (seed % 3 * 12), .context = 18, .host = seed % 2 * 40, .disk = 70, .state = 2});
    std::vector<Tokens> branches{counting(12)};
    for (int round = 0; round < 12; ++round) {
      std::vector<std::shared_ptr<Recorder>> running;
      for (int request = 0; request < 4; ++request) {
        Tokens prompt = branches[random() % branches.size()];
        prompt.resize(std::min<std::size_t>({prompt.size(), 3 + (random() % 60), 45}));
        prompt = followed_by(prompt, counting(random() % 6, static_cast<Token>(random() % 3)));
        if (random() % 5 == 0) {
          static_cast<void>(rig.promise(std::to_string(request), prompt, 1h, "mark"));
        }
        running.push_back(rig.submit(hybrid_turn(prompt, 20, std::to_string(request))));
        for (auto steps = random() % 4; steps > 0; --steps) {
          rig.step();
          rig.work(random() % 2 == 0 ? Tier::host : Tier::disk);
        }
      }
      rig.scheduler->cancel(running.front()->id);
      rig.drain();
      for (const auto& request : running) {
        CHECK(request->replied_correctly(request == running.front() ? request->reply.size() : 20));
        branches.push_back(followed_by(request->prompt, request->reply));
      }
      if (round % 5 == 4) {
        rig.restart();
      }
    }
  }
}

}  // namespace
}  // namespace hearth::engine
