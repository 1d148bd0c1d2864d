#include <random>

#include "base/files.h"
#include "session/store/database.h"
#include "session/store/sqlite.h"
#include "session/store/texts.h"
#include "tests/unit/session/rig.h"

namespace hearth::session {
namespace {

std::string random_letters(std::mt19937& draw, std::size_t count) {
  std::string letters(count, ' ');
  for (char& letter : letters) {
    letter = static_cast<char>('a' + (draw() % 26));
  }
  return letters;
}

std::int64_t number_from(const std::filesystem::path& file, const std::string& query) {
  const auto connection = *sql::Connection::open(file, false);
  std::int64_t number = -1;
  connection->query(query).read_first(number);
  return number;
}

TEST_CASE("texts come back as they were put, share what they have in common, and leave nothing behind") {
  const testing::TempFolder folder;
  const std::filesystem::path file = folder.path() / "hearth.db";
  sql::Database database;
  REQUIRE(database.open(file).ok());
  const auto writer = database.write();
  std::mt19937 draw(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<std::string> all{"", "x", std::string(70'000, '\0'), random_letters(draw, 200'000)};
  for (int edit = 0; edit < 50; ++edit) {
    all.push_back(std::string(all.back()).replace(draw() % 190'000, draw() % 50, random_letters(draw, draw() % 50)));
  }
  std::vector<sql::texts::Number> numbers;
  REQUIRE(writer
              ->transact([&] {
                for (const std::string& text : all) {
                  numbers.push_back(sql::texts::put(*writer, "one", text));
                }
              })
              .ok());
  CHECK(number_from(file, "SELECT sum(length(bytes)) FROM pieces") < 330'000);

  sql::texts::Number others = 0;
  const std::int64_t own_pieces = number_from(file, "SELECT count(*) FROM pieces");
  REQUIRE(writer->transact([&] { others = sql::texts::put(*writer, "other", all.back()); }).ok());
  for (std::size_t i = 0; i < all.size(); ++i) {
    CHECK(sql::texts::get(*writer, numbers[i]) == all[i]);
    REQUIRE(writer->transact([&] { sql::texts::release(*writer, numbers[i]); }).ok());
  }
  CHECK(number_from(file, "SELECT min(number) FROM pieces") > own_pieces);
  CHECK(sql::texts::get(*writer, others) == all.back());
  REQUIRE(writer->transact([&] { sql::texts::release(*writer, others); }).ok());
  CHECK(number_from(file, "SELECT (SELECT count(*) FROM pieces) + (SELECT count(*) FROM piece_uses)") == 0);
}

TEST_CASE("a commit that only touches a session neither moves it back nor revives it") {
  const testing::TempFolder folder;
  const auto store = *Store::open(folder.path() / "hearth.db");
  const Time start(std::chrono::hours(1));
  const auto touch = [&](const char* request, Time time) {
    return store->commit({.session = {.id = "ses_1", .used_at = time},
                          .only_touches_session = true,
                          .row = LedgerRow{.id = request, .session = "ses_1"}});
  };
  REQUIRE(store->commit({.session = {.id = "ses_1", .tenant = "one", .used_at = start, .context_tokens = 7}}).ok());
  REQUIRE(touch("req_1", start + std::chrono::minutes(2)).ok());
  REQUIRE(touch("req_2", start + std::chrono::minutes(1)).ok());
  const SessionRecord touched = *store->ledger.session("one", "ses_1");
  CHECK(touched.context_tokens == 7);
  CHECK(touched.used_at == start + std::chrono::minutes(2));
  CHECK(touched.totals.requests == 2);

  REQUIRE(store->erase_sessions(std::vector{touched.id}).ok());
  REQUIRE(touch("req_3", start).ok());
  CHECK(number_from(folder.path() / "hearth.db", "SELECT count(*) FROM sessions") == 0);
}

TEST_CASE("erased texts leave no trace in the pages that they shared with others") {
  const testing::TempFolder folder;
  const std::filesystem::path file = folder.path() / "hearth.db";
  sql::Database database;
  REQUIRE(database.open(file).ok());
  const auto writer = database.write();
  writer->run_script("PRAGMA synchronous = OFF");
  std::mt19937 draw(2);  // NOLINT(bugprone-random-generator-seed)
  // Each owner's texts have a byte of their own at every other place, so that any scrap of one gives the owner away.
  constexpr int owners = 40;
  const auto mark_of = [](int owner) { return static_cast<char>(0xb0 + owner); };
  std::vector<std::vector<sql::texts::Number>> held(owners);
  REQUIRE(writer
              ->transact([&] {
                for (int i = 0; i < 3000; ++i) {
                  const int owner = static_cast<int>(draw() % owners);
                  std::string text = random_letters(draw, 20 + (draw() % 1500));
                  for (std::size_t at = 0; at < text.size(); at += 2) {
                    text[at] = mark_of(owner);
                  }
                  held[static_cast<std::size_t>(owner)].push_back(sql::texts::put(*writer, "one", text));
                }
              })
              .ok());
  const auto is_in_file = [&](int owner) {
    const std::string bytes = *read_file(file);
    std::size_t run = 0;
    for (const std::size_t first : {0U, 1U}) {
      for (std::size_t at = first; at < bytes.size() && run < 6; at += 2) {
        run = bytes[at] == mark_of(owner) ? run + 1 : 0;
      }
    }
    return run == 6;
  };
  REQUIRE(writer->empty_log().ok());
  for (int owner = 0; owner < owners; ++owner) {
    CHECK(is_in_file(owner));
    REQUIRE(writer
                ->transact([&] {
                  for (const sql::texts::Number text : held[static_cast<std::size_t>(owner)]) {
                    sql::texts::release(*writer, text);
                  }
                })
                .ok());
    REQUIRE(writer->empty_log().ok());
    CHECK(!is_in_file(owner));
  }
}

// Runs a conversation under `exact` whose instructions change at each of its first `changes` turns.
std::vector<Exchange> talk_with_a_clock(Rig& rig, Conversation& conversation, int turns, int changes) {
  rig.origin.stability = Stability::exact;
  std::vector<Exchange> exchanges;
  for (int turn = 0; turn < turns; ++turn) {
    conversation.instructions = fmt::format("Time: {}\n{}", std::min(turn, changes), numbered_lines("Rule", 20));
    exchanges.push_back(rig.converse(conversation, fmt::format("Please look at part {}.", turn),
                                     fmt::format("I have looked at all of it, and part {} is in good order.", turn)));
  }
  return exchanges;
}

TEST_CASE("a branch that is rendered again at each turn takes a few rows, and every prompt can still be read") {
  Rig rig;
  Conversation conversation{.messages = {user("Begin.")}};
  const std::vector<Exchange> exchanges = talk_with_a_clock(rig, conversation, 40, 38);
  CHECK(number_from(rig.folder.path() / "hearth.db", "SELECT count(*) FROM entries") < 40 * 8);
  CHECK(exchanges.back().is_a_clean_hit_after(exchanges[38]));

  // Other rules have the index filled again.
  REQUIRE(rig.store->entries.set_index_rules(Hash()).ok());
  rig.restart();
  for (const Exchange& exchange : exchanges) {
    CHECK(exchange.row.session == exchanges.front().row.session);
    CHECK(*prompt_text(rig.pipeline->history, rig.model->chat(), exchange.row) == exchange.prompt);
  }
  CHECK(rig.send(conversation).is_a_clean_hit_after(exchanges.back()));
}

TEST_CASE("a rewind into the middle of a branch without rows goes on from that branch") {
  Rig rig;
  Conversation conversation{.messages = {user("Begin.")}};
  const std::vector<Exchange> exchanges = talk_with_a_clock(rig, conversation, 30, 30);
  rig.restart();
  rig.origin.stability = Stability::append;
  conversation.messages.resize(20);
  conversation.messages.push_back(user("Do something else."));
  const Exchange rewound = rig.send(conversation);
  CHECK(rewound.row.session == exchanges.front().row.session);
  CHECK(rewound.row.previous_entry == exchanges.back().row.reply_entry);
  CHECK(rewound.row.cached_tokens > exchanges[9].row.prompt_tokens);

  rig.restart();
  CHECK(*prompt_text(rig.pipeline->history, rig.model->chat(), rewound.row) == rewound.prompt);
}

}  // namespace
}  // namespace hearth::session
