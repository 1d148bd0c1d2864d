openapi: 3.1.0
info:
  title: hearth's own routes
  version: "1"
  description: >-
    Served on the Unix socket, where the daemon's user needs no key, and on loopback TCP. An id may be shortened to a
    prefix that only one has. Times are Unix seconds. Replies may gain members. plugins.md explains the model behind them.
servers: [{url: "http://127.0.0.1:7432/hearth/v1"}]
security: [{key: []}]

paths:
  /sessions:
    get:
      summary: List sessions, the latest first
      parameters: [{$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: The sessions
          content:
            application/json:
              schema:
                type: object
                required: [sessions]
                properties: {sessions: {type: array, items: {$ref: "#/components/schemas/ListedSession"}}}
        default: &error {$ref: "#/components/responses/Error"}
    post:
      summary: Create a session, or import an export
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                system: {type: string}
                title: {type: string}
                model: {type: string, description: Else the default model}
                tools: {$ref: "#/components/schemas/Tools"}
                messages: {$ref: "#/components/schemas/Messages"}
                retention: {$ref: "#/components/schemas/Retention", description: Pins the session}
      responses: &session
        "200": {$ref: "#/components/responses/Session"}
        default: *error

  /sessions/{id}:
    parameters: &id [{$ref: "#/components/parameters/id"}]
    get:
      summary: Show a session with its latest turns and misses
      parameters: [{$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: The session
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Session"
                required: [turns, misses]
                properties: {turns: {$ref: "#/components/schemas/Rows"}, misses: {$ref: "#/components/schemas/Rows"}}
        default: *error
    delete:
      summary: Erase a session's text and KV
      responses:
        "200":
          description: It is erased. Its ledger rows stay
          content:
            application/json:
              schema: {type: object, required: [id, deleted], properties: {id: {type: string}, deleted: {const: true}}}
        default: *error

  /sessions/{id}/turns:
    parameters: *id
    post:
      summary: Append messages and get the reply
      description: Takes the fields of Chat Completions, except `tools`, and answers in its shapes.
      parameters: [{name: Idempotency-Key, in: header, schema: {type: string}}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [messages]
              properties:
                messages: {$ref: "#/components/schemas/Messages", description: Only the new ones}
                model: {type: string, description: "One of the daemon's models; else the session's"}
                max_tokens: {type: integer, minimum: 0, description: "With 0 the turn is a warm-up, and stores nothing"}
                stream: {type: boolean}
                idempotency_key: {type: string}
      responses:
        "200":
          description: A chat completion, or a stream of its chunks
          content:
            application/json:
              schema:
                type: object
                required: [id, object, choices, usage]
                properties: {object: {const: chat.completion}, choices: {type: array}, usage: {type: object}}
            text/event-stream: {}
        default: *error

  /sessions/{id}/warm:
    parameters: *id
    post:
      summary: Compute the session and a draft of its next messages, and store nothing
      description: Takes the fields of a turn. Those that change the prompt, such as thinking, should be the turn's.
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {messages: {$ref: "#/components/schemas/Messages"}, model: {type: string}}}
      responses:
        "200":
          description: The warm-up has ended
          content:
            application/json:
              schema:
                type: object
                required: [id, complete, prompt_tokens, cached_tokens, computed_tokens]
                properties:
                  id: {type: string}
                  complete: {type: boolean, description: False if it was cancelled or taken over}
                  prompt_tokens: {type: integer}
                  cached_tokens: {type: integer}
                  computed_tokens: {type: integer}
        default: *error

  /sessions/{id}/messages:
    parameters: *id
    post:
      summary: Append messages without a reply
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [messages], properties: {messages: {$ref: "#/components/schemas/Messages"}}}
      responses: *session

  /sessions/{id}/system:
    parameters: *id
    post:
      summary: Change the instructions from the next turn on
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [system], properties: {system: {type: string}}}}}
      responses: *session

  /sessions/{id}/tools:
    parameters: *id
    post:
      summary: Add, reword or remove tools from the next turn on
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties: {add: {$ref: "#/components/schemas/Tools"}, remove: {type: array, items: {type: string}}}
      responses: *session

  /sessions/{id}/breakpoints:
    parameters: *id
    post:
      summary: Name the session's end, and promise to keep it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string, minLength: 1, maxLength: 100}
                ttl: {$ref: "#/components/schemas/Retention", description: "5m by default; none removes the name"}
      responses: *session

  /sessions/{id}/breakpoints/{name}:
    parameters: [{$ref: "#/components/parameters/id"}, {name: name, in: path, required: true, schema: {type: string}}]
    delete:
      summary: Remove a breakpoint, and end its promise
      responses: *session

  /sessions/{id}/fork:
    parameters: *id
    post:
      summary: Make a new session that shares this one's past and its KV
      requestBody:
        content: {application/json: {schema: {type: object, properties: {at: {$ref: "#/components/schemas/Place"}}}}}
      responses: *session

  /sessions/{id}/rewind:
    parameters: *id
    post:
      summary: Move the session's end to another place
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [to], properties: {to: {$ref: "#/components/schemas/Place"}}}
      responses: *session

  /sessions/{id}/pin:
    parameters: *id
    post:
      summary: Promise to keep the session's end, wherever it moves
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                retention: {$ref: "#/components/schemas/Retention", description: "long by default; none unpins"}
      responses: *session

  /sessions/{id}/compact:
    parameters: *id
    post:
      summary: Go on from a summary, on a new branch
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {focus: {type: string, description: What the summary should keep}}}
      responses:
        "200":
          description: The summary
          content:
            application/json:
              schema:
                type: object
                required: [id, request, summary, tokens_before, tokens_after]
                properties:
                  id: {type: string}
                  request: {type: string, description: The ledger's row for the summary}
                  summary: {type: string}
                  tokens_before: {type: integer}
                  tokens_after: {type: integer}
        default: *error

  /sessions/{id}/cancel:
    parameters: *id
    post:
      summary: Stop the running turn or warm-up, and answer once the session is free
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {keep: {type: boolean, description: The session keeps the reply so far}}}
      responses:
        "200":
          description: Whether one was running, and with `keep` whether there was a reply to keep
          content:
            application/json:
              schema: {type: object, required: [cancelled], properties: {cancelled: {type: boolean}, kept: {type: boolean}}}
        default: *error

  /sessions/{id}/export:
    parameters: *id
    get:
      summary: The session's conversation, as a body that creates it again
      responses:
        "200":
          description: The export
          content:
            application/json:
              schema:
                type: object
                required: [format, version, title, system, tools, messages]
                properties:
                  format: {const: hearth.session}
                  version: {const: 1}
                  title: {type: string}
                  system: {type: string}
                  tools: {$ref: "#/components/schemas/Tools"}
                  messages: {$ref: "#/components/schemas/Messages"}
        default: *error

  /events:
    get:
      summary: Server-sent events
      parameters:
        - {name: warn, in: query, description: "How early `expiring` comes", schema: {type: string, default: 60s}}
        - {name: Last-Event-ID, in: header, description: Sends the turns missed since, schema: {type: string}}
      responses:
        "200":
          description: Each event's data is one of these
          content: {text/event-stream: {schema: {$ref: "#/components/schemas/Event"}}}
        default: *error

  /launches:
    post:
      summary: Say that an agent is starting, so that the head which it sent last is computed meanwhile
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [client]
              properties: {client: {type: string, examples: [claude]}, model: {type: string}}
      responses:
        "200":
          description: It is false if idle work is off
          content: {application/json: {schema: {type: object, required: [queued], properties: {queued: {type: boolean}}}}}
        default: *error

  /prune:
    post:
      summary: Erase the sessions that have been unused for a time and hold no promise
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [older_than]
              properties: {older_than: {type: string, examples: [30d]}, dry_run: {type: boolean}}
      responses:
        "200":
          description: Their ids
          content:
            application/json:
              schema: {type: object, required: [sessions], properties: {sessions: {type: array, items: {type: string}}}}
        default: *error

  /requests:
    get:
      summary: List ledger rows, the latest first
      parameters:
        - {$ref: "#/components/parameters/limit"}
        - {name: session, in: query, schema: {type: string}}
        - {name: misses, in: query, schema: {type: boolean}}
      responses:
        "200":
          description: The rows
          content:
            application/json:
              schema: {type: object, required: [requests], properties: {requests: {$ref: "#/components/schemas/Rows"}}}
        default: *error

  /requests/{id}:
    parameters: *id
    get:
      summary: Show a ledger row
      responses:
        "200": {description: The row, content: {application/json: {schema: {$ref: "#/components/schemas/Row"}}}}
        default: *error

  /requests/{id}/prompt:
    parameters: *id
    get:
      summary: The text that the model was given
      responses:
        "200": {description: The prompt, content: {text/plain: {}}}
        default: *error

  /requests/{id}/explanation:
    parameters: *id
    get:
      summary: Show a row with the diff behind it
      responses:
        "200":
          description: The row and its explanation
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Row"
                required: [divergence, update, advice]
                properties:
                  divergence: {type: [object, "null"], required: [position, place, context, held, received]}
                  update: {type: [string, "null"]}
                  advice: {type: [string, "null"]}
                  head: {type: [string, "null"], description: Why a new session did not share its head}
                  setting: {type: [string, "null"], description: Lines for config.toml that would have saved the tokens}
        default: *error

  /report:
    get:
      summary: Sum up the ledger
      parameters:
        - {name: by, in: query, schema: {enum: [day, session, model, cause, time], default: day}}
        - {name: since, in: query, schema: {type: string, default: 30d}}
        - {name: step, in: query, description: "A group's length, by time", schema: {type: string, default: 1h}}
      responses:
        "200":
          description: The groups, their totals and advice
          content:
            application/json:
              schema:
                type: object
                required: [by, since, rows, totals, advice]
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Totals", required: [key]}}
                  totals: {$ref: "#/components/schemas/Totals"}
                  idle_work: {$ref: "#/components/schemas/IdleWork"}
                  advice: {type: array, items: {type: string}}
        default: *error

  /cache:
    get:
      summary: List the response cache's entries, the latest first
      parameters: &choice
        - {name: tag, in: query, schema: {type: string}}
        - {name: id, in: query, description: An entry's id or its beginning, schema: {type: string}}
        - {name: older_than, in: query, schema: {type: string, examples: [7d]}}
        - {name: all, in: query, description: Needed to invalidate without any of the above, schema: {type: boolean}}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: The entries
          content: {application/json: {schema: {type: object, required: [entries]}}}
        default: *error
    delete:
      summary: Invalidate entries
      parameters: *choice
      responses:
        "200":
          description: How many
          content: {application/json: {schema: {type: object, required: [invalidated]}}}
        default: *error

  /cache/hits:
    get:
      summary: List semantic hits with both questions
      parameters: *choice
      responses:
        "200":
          description: The hits
          content: {application/json: {schema: {type: object, required: [hits]}}}
        default: *error

  /cache/stats:
    get:
      summary: Count the entries
      parameters: *choice
      responses:
        "200":
          description: The counts
          content: {application/json: {schema: {type: object, required: [entries, embedded, bytes, hits]}}}
        default: *error

  /status:
    get:
      summary: Show the default model and its cache, all models, and the totals
      responses:
        "200":
          description: The status
          content:
            application/json:
              schema:
                type: object
                required: [version, model, device, context_tokens, cache, leases, running, totals, causes, idle_work, recent]
                properties:
                  running: {type: array, items: {$ref: "#/components/schemas/Progress"}}
                  totals: {$ref: "#/components/schemas/Totals"}
                  recent: {$ref: "#/components/schemas/Rows"}
                  models: {type: array, items: {$ref: "#/components/schemas/Model"}}
                  refused: {type: object, required: [total, by_reason, latest], description: Since the daemon started}
                  state:
                    type: object
                    description: What is wrong with the state folder's databases, each with its remedy, or null
                    required: [fault, response_cache_fault]
        default: *error

  /models:
    get:
      summary: List the daemon's models, the default one first
      responses:
        "200":
          description: The models
          content:
            application/json:
              schema:
                type: object
                required: [models, max_loaded]
                properties: {models: {type: array, items: {$ref: "#/components/schemas/Model"}}}
        default: *error

  /models/load:
    post:
      summary: Load a model, and answer when it is ready
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                model: {type: string}
                source: {type: string, description: "Adds a local model that the daemon lacks; only on the socket"}
      responses: &model
        "200": {description: The model, content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}}
        default: *error

  /models/unload:
    post:
      summary: Unload a local model once its running requests have ended; only on the socket
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [model], properties: {model: {type: string}}}}}
      responses: *model

  /stop:
    post:
      summary: Stop the daemon, as SIGTERM does; only on the socket
      responses:
        "200": {description: It has begun to stop, content: {application/json: {schema: {type: object}}}}
        default: *error

  /providers:
    get:
      summary: The upstreams of each hosted model, and whose credentials they get; 404 if there is no such model
      responses:
        "200": {description: Them, content: {application/json: {schema: {type: object, required: [models]}}}}
        default: *error

  /connection:
    get:
      summary: The TCP address, and the caller's own key
      responses:
        "200": {description: Both, content: {application/json: {schema: {type: object, required: [url, api_key]}}}}
        default: *error

components:
  securitySchemes:
    key: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 0}}
  responses:
    Session: {description: The session, content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}}
    Error:
      description: 409 if the session is busy, a key is reused for another turn, or a promise does not fit
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties: {error: {type: object, required: [message, type, param, code]}}

  schemas:
    Retention:
      description: "none, short, long, a duration such as 1h, or seconds"
      type: [string, number]
    Place:
      description: A breakpoint's name, a reply's id, or a count of messages
      type: [string, integer, "null"]
    Tools:
      description: >-
        Definitions as in Chat Completions, Anthropic Messages or MCP, or MCP's whole tools/list result.
        `defer_loading` on a definition, or on that result, keeps tools out of the prompt until the model finds them.
      oneOf:
        - {type: array, items: {type: object}}
        - {type: object, required: [tools], properties: {tools: {type: array}, defer_loading: {type: boolean}}}
    Messages:
      description: >-
        As in Chat Completions. In an export, `content` is a string, or for a message with images a list of `text` and
        `image_url` parts, whose URLs are data URLs.
      type: array
      items: {type: object, required: [role]}
    IdleWork:
      type: object
      description: What was computed before a turn needed it, by reason. It is no part of any totals
      required: [warm_up, rebase, launch, restore, pin]
      additionalProperties: {type: object, required: [runs, computed_tokens, restored_tokens, seconds, cost]}
    Totals:
      type: object
      required: [requests, prompt_tokens, cached_tokens, new_tokens, recomputed_tokens, output_tokens, saved_tokens,
                 misses, cost, lost_cost, lost_seconds, hit_rate]
    Row:
      description: |
        One request in the ledger. Costs are in dollars.

        - `id`, `session`, `tenant`, `api`, `model` and `started_at` say whose it is. `outcome` is end_turn, tool_calls,
          stop_string, length, cancelled or failed.
        - `prompt_tokens` is the sum of `cached_tokens`, `new_tokens` and `recomputed_tokens`. Recomputed are whole
          messages that the session had read, and runs of 40 bytes or more in messages that changed. The last token of a
          prompt and of a reply are always computed, and count as new. If an upstream did not say what it had cached,
          the three are null and `unreported_tokens` is the whole prompt.
        - `cached_device_tokens`, `cached_host_tokens` and `cached_disk_tokens` split the cached tokens by tier.
        - `computed_tokens` are the new and recomputed ones, less those that a cancelled request never reached.
          `preempted_tokens` were computed twice because a full cache made the request step aside.
        - `written_tokens` are the computed tokens that a promise covers, and `long_written_tokens` are those under a
          promise of over 30 minutes. `promised_tokens` says how far the breakpoints were promised, and `lease_refusal`
          why one was not.
        - `output_tokens` includes `reasoning_tokens`.
        - `cause` is one of those in ledger.md, `reason` is a sentence, and `missed_at` is the token at which the miss
          began. A request that branched without paying twice, such as a rewind, has a reason but no cause.
        - `repairs` names what was repaired, and `update_tokens` counts what was appended for it. `saved_tokens`,
          `saved_seconds` and `saved_cost` are what that avoided, and never more than a fresh render would have computed.
        - `lost_seconds` and `lost_cost` are what the recomputed tokens cost beyond a hit. Lost and saved seconds are
          tokens times this request's own prefill time for a token.
        - `first_token_seconds` and `total_seconds` are waits. `prefill_seconds` and `decode_seconds` are the request's
          share of the model's time.
        - `cost` follows from `price_input`, `price_cache_read`, `price_cache_write`, `price_long_cache_write`,
          `price_output` and `price_per_hour`, which are the prices at that time.
        - `notes` names content that was replaced, tools that were left out, and a compaction that came first.
        - `upstream` is the server that answered, and `upstream_id` a provider's id for its reply.
        - `response_cache` says what that cache did. For a hit, `avoided_tokens`, `avoided_seconds` and `avoided_cost`
          are what the first reply took. `embedding_seconds` and `embedding_cost` are no part of `cost`.
      type: object
      required: [id, session, prompt_tokens, cached_tokens, new_tokens, recomputed_tokens, cause, hit_rate]
      properties: {cause: {type: [string, "null"]}}
    Rows: {type: array, items: {$ref: "#/components/schemas/Row"}}
    Progress:
      type: object
      required: [id, session, model, waits_for_model, started_at, prompt_tokens, cached_tokens, ready_tokens, output_tokens]
    Model:
      type: object
      required: [name, source, aliases, kind, default, state, error, device, context_tokens, memory_bytes, running, waiting,
                 used_at, unloads_at, loads, load_failures, load_seconds, cache, upstreams, format, engine, sees_images]
      properties:
        kind: {enum: [local, upstream, hosted]}
        state: {enum: [unloaded, loading, loaded, unloading, failed]}
        context_tokens: {type: [integer, "null"], description: Null if it is not known until the model is loaded}
        engine:
          description: Who runs a local model, and why. Null for other models, and until the first load
          type: [object, "null"]
          required: [name, version, reason]
          properties:
            name: {enum: [hearth, llama]}
        sees_images: {type: boolean, description: False until the first load}
        format:
          description: How conversations are written for it. Null for a hosted model, and until the first load
          type: [object, "null"]
          required: [name, reason, calls, trouble_with_tools, updates_as, thinking, has_efforts]
    ListedSession:
      type: object
      required: [id, title, client, model, created_at, used_at, context_tokens, totals, pinned_until, kept_until]
      properties:
        id: {type: string}
        context_tokens: {type: integer}
        totals: {$ref: "#/components/schemas/Totals"}
        pinned_until: {type: [number, "null"], description: When its last promise ends}
        kept_until: {type: [number, "null"], description: When its last lease of any kind ends}
    Session:
      $ref: "#/components/schemas/ListedSession"
      required: [resident, tools, breakpoints]
      properties:
        resident:
          description: How many of its leading tokens each tier holds
          type: [object, "null"]
          required: [device, host, disk]
        tools: {type: array, items: {type: string}}
        breakpoints: {type: array, items: {type: object, required: [name, tokens, until]}}
    Event:
      type: object
      required: [type]
      oneOf:
        - {properties: {type: {enum: [ready, ping]}}}
        - {properties: {type: {const: progress}}, $ref: "#/components/schemas/Progress"}
        - {properties: {type: {enum: [turn, miss]}}, $ref: "#/components/schemas/Row"}
        - {properties: {type: {const: model}}, required: [name, state]}
        - {properties: {type: {const: expiring}}, required: [session, name, tokens, explicit, until]}
