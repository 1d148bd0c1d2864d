#pragma once

#include <uv.h>

#include <array>
#include <memory>

#include "daemon/http/answer.h"

namespace hearth::http {

// What the connections of one server share.
struct Site {
  Handler& handler;
  Limits limits;
  std::shared_ptr<Mailbox> mailbox;
  std::function<void(Connection&)> on_closed;  // may destroy the connection
  // libuv fills this up to 32 times from one socket before it turns to the next. It is small, so that a short request
  // does not wait long behind several uploads.
  std::array<char, 8192> read_buffer{};
};

// One client. Requests are answered one at a time, in order. All of it runs on the loop.
class Connection {
 public:
  Connection(Site& site, uv_loop_t& loop, Transport transport);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  void accept_from(uv_stream_t& listener);
  // Closes once what has been written has drained, or after `timeout`.
  void hang_up(Duration timeout);

  // For the answer under way.
  void write(std::string bytes);
  void set_timer(Duration delay);
  void finish_answer(bool keep_alive);

 private:
  enum class State : std::uint8_t {
    reading,
    answering,  // input is set aside, and read only to notice that the client has left
    draining,   // nothing more will be written; input is thrown away
    closed,
  };

  template <typename Work>
  static void from_callback(void* connection, const Work& work) noexcept;

  void on_input(std::string_view input);
  void on_end_of_input();
  void on_timer();
  // Leaves in `input` what follows a complete request.
  void parse(std::string_view& input);
  void admit();
  void dispatch();
  void turn_away(Response response);
  Request& head();
  void drain(Duration timeout);
  void close();
  void drop_answer();
  void report_unsent();

  Site& site_;
  Transport transport_;
  std::optional<std::uint32_t> peer_uid_;
  uv_any_handle socket_{};
  uv_timer_t timer_{};
  uv_shutdown_t shutdown_{};
  int open_handles_ = 2;

  State state_ = State::reading;
  bool output_ended_ = false;
  bool awaits_end_of_input_ = true;
  RequestParser parser_;
  std::string pipelined_;  // input that came before the answer was complete
  std::size_t pipelined_parsed_ = 0;
  bool pipeline_overflowed_ = false;  // the connection ends after this answer, and the client must send the rest again
  std::shared_ptr<Answer> answer_;
};

}  // namespace hearth::http
