#include "daemon/http/request_parser.h"

#include "base/text.h"
#include "base/units.h"

namespace hearth::http {

template <int (RequestParser::*Member)(std::string_view)>
int RequestParser::forward(llhttp_t* parser, const char* data, std::size_t size) noexcept {
  try {
    return (static_cast<RequestParser*>(parser->data)->*Member)({data, size});
  } catch (const std::bad_alloc&) {
    llhttp_set_error_reason(parser, "out of memory");
    return HPE_USER;
  }
}

RequestParser::RequestParser(const Limits& limits) : limits_(limits) {
  llhttp_settings_init(&callbacks_);
  callbacks_.on_url = forward<&RequestParser::on_target>;
  callbacks_.on_header_field = forward<&RequestParser::on_header_name>;
  callbacks_.on_header_value = forward<&RequestParser::on_header_value>;
  callbacks_.on_body = forward<&RequestParser::on_body>;
  callbacks_.on_header_field_complete = [](llhttp_t* parser) {
    static_cast<RequestParser*>(parser->data)->in_header_name_ = false;
    return 0;
  };
  callbacks_.on_headers_complete = [](llhttp_t* /*parser*/) -> int { return HPE_PAUSED; };
  callbacks_.on_message_complete = callbacks_.on_headers_complete;
  llhttp_init(&parser_, HTTP_REQUEST, &callbacks_);
  parser_.data = this;
}

int RequestParser::on_target(std::string_view piece) {
  request_.path += piece;
  return 0;
}

// Headers that come after the body are trailers. They are dropped, since the request was admitted without them.
int RequestParser::on_header_name(std::string_view piece) {
  if (!in_body_) {
    if (!std::exchange(in_header_name_, true)) {
      request_.headers.emplace_back();
    }
    request_.headers.back().first += to_lower_ascii(piece);
  }
  return 0;
}

int RequestParser::on_header_value(std::string_view piece) {
  if (!in_body_ && !request_.headers.empty()) {
    request_.headers.back().second += piece;
  }
  return 0;
}

int RequestParser::on_body(std::string_view piece) {
  if (request_.body.size() + piece.size() > limits_.body_bytes) {
    refusal_ = body_too_large();
    return HPE_USER;
  }
  // The parser has taken this piece off the declared length. Growing by steps would copy a large body several times.
  if (request_.body.empty() && (parser_.flags & F_CONTENT_LENGTH) != 0) {
    request_.body.reserve(piece.size() + parser_.content_length);
  }
  request_.body += piece;
  return 0;
}

Error RequestParser::body_too_large() const {
  return fail(ErrorCode::too_large, "the request body is over the limit of {}", format_size(limits_.body_bytes));
}

Result<RequestParser::Step> RequestParser::finish_head() {
  in_body_ = true;
  request_.method = llhttp_method_name(static_cast<llhttp_method_t>(parser_.method));
  if (const std::size_t mark = request_.path.find('?'); mark != std::string::npos) {
    request_.query = request_.path.substr(mark + 1);
    request_.path.resize(mark);
  }
  for (auto& [name, value] : request_.headers) {
    value = std::string(trim(value));
  }
  // Some clients offer to switch to HTTP/2 on every request. Answering in HTTP/1.1 declines.
  parser_.upgrade = 0;
  const bool modern = parser_.http_major == 1 && parser_.http_minor > 0;
  framing_ = {.keep_alive = modern && llhttp_should_keep_alive(&parser_) != 0,
              .chunks = modern,
              .head_only = parser_.method == HTTP_HEAD,
              .expects_continue = modern && to_lower_ascii(request_.header("expect")) == "100-continue"};
  if (parser_.http_major != 1) {
    return fail(ErrorCode::invalid, "malformed HTTP: hearth speaks HTTP/1.1 and HTTP/1.0");
  }
  if (parser_.content_length > limits_.body_bytes) {
    return body_too_large();
  }
  return Step::head_read;
}

Result<RequestParser::Step> RequestParser::feed(std::string_view& input) {
  const std::size_t offered = in_body_ ? input.size() : std::min(input.size(), limits_.header_bytes - head_bytes_);
  const char* const start = input.empty() ? "" : input.data();
  const llhttp_errno_t outcome = llhttp_execute(&parser_, start, offered);
  if (outcome != HPE_OK && outcome != HPE_PAUSED) {
    return refusal_.value_or(fail(ErrorCode::invalid, "malformed HTTP: {}", llhttp_get_error_reason(&parser_)));
  }
  const std::size_t used =
      outcome == HPE_OK ? offered : static_cast<std::size_t>(llhttp_get_error_pos(&parser_) - start);
  input.remove_prefix(used);
  if (in_body_) {
    return outcome == HPE_PAUSED ? Step::request_read : Step::needs_more;
  }
  head_bytes_ += used;
  if (outcome == HPE_PAUSED) {
    llhttp_resume(&parser_);
    return finish_head();
  }
  if (head_bytes_ == limits_.header_bytes) {
    return fail(ErrorCode::too_large, "the request headers are over the limit of {}",
                format_size(limits_.header_bytes));
  }
  return Step::needs_more;
}

Request RequestParser::take() {
  llhttp_reset(&parser_);
  head_bytes_ = 0;
  in_body_ = false;
  framing_ = {};
  return std::exchange(request_, {});
}

}  // namespace hearth::http
