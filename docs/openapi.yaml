openapi: 3.0.3
info:
  title: Weir
  version: "1"
  description: |
    The HTTP API of `weir serve`, which http-api.md explains. Decisions are on one listener, and the admin routes on another.

    A decision route that takes POST reads its parameters from the query as well as the body, but for /v1/batch.
    A parameter that is unknown or given twice is an error. Every answer has `Cache-Control: no-store`.
servers:
  - url: http://127.0.0.1:8080
security:
  - token: []
  - {}
tags:
  - {name: decisions, description: For programs that ask about a key.}
  - {name: proxies, description: For trusted proxies that ask about a client's request.}
  - {name: admin, description: "For operators. Without `limit`, a route acts on every limit."}
  - {name: health, description: On both listeners.}

paths:
  /v1/take:
    post:
      operationId: take
      tags: [decisions]
      summary: Spend the cost if it fits
      requestBody: {$ref: "#/components/requestBodies/Call"}
      responses:
        "200": {$ref: "#/components/responses/Allowed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "422": {$ref: "#/components/responses/Impossible"}
        "429": {$ref: "#/components/responses/Denied"}
        default: {$ref: "#/components/responses/Refused"}
    get:
      operationId: takeByQuery
      tags: [decisions]
      summary: Spend the cost if it fits
      parameters:
        - {$ref: "#/components/parameters/key"}
        - {$ref: "#/components/parameters/client"}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/tier"}
        - {$ref: "#/components/parameters/rate"}
        - {$ref: "#/components/parameters/burst"}
        - {$ref: "#/components/parameters/concurrent"}
        - {$ref: "#/components/parameters/zone"}
        - {$ref: "#/components/parameters/anchor"}
        - {$ref: "#/components/parameters/cost"}
      responses:
        "200": {$ref: "#/components/responses/Allowed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "422": {$ref: "#/components/responses/Impossible"}
        "429": {$ref: "#/components/responses/Denied"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/peek:
    post:
      operationId: peek
      tags: [decisions]
      summary: Give take's answer, and spend nothing
      requestBody: {$ref: "#/components/requestBodies/Call"}
      responses:
        "200": {$ref: "#/components/responses/Allowed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "422": {$ref: "#/components/responses/Impossible"}
        "429": {$ref: "#/components/responses/Denied"}
        default: {$ref: "#/components/responses/Refused"}
    get:
      operationId: peekByQuery
      tags: [decisions]
      summary: Give take's answer, and spend nothing
      parameters:
        - {$ref: "#/components/parameters/key"}
        - {$ref: "#/components/parameters/client"}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/tier"}
        - {$ref: "#/components/parameters/rate"}
        - {$ref: "#/components/parameters/burst"}
        - {$ref: "#/components/parameters/concurrent"}
        - {$ref: "#/components/parameters/zone"}
        - {$ref: "#/components/parameters/anchor"}
        - {$ref: "#/components/parameters/cost"}
      responses:
        "200": {$ref: "#/components/responses/Allowed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "422": {$ref: "#/components/responses/Impossible"}
        "429": {$ref: "#/components/responses/Denied"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/charge:
    post:
      operationId: charge
      tags: [decisions]
      summary: Spend the cost in any case; the excess is debt
      requestBody: {$ref: "#/components/requestBodies/Call"}
      responses:
        "200": {$ref: "#/components/responses/Allowed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "422": {$ref: "#/components/responses/Impossible"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/reserve:
    post:
      operationId: reserve
      tags: [decisions]
      summary: Take an estimate or a place in flight, and return an id
      requestBody: {$ref: "#/components/requestBodies/Reservation"}
      responses:
        "200": {$ref: "#/components/responses/Allowed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "422": {$ref: "#/components/responses/Impossible"}
        "429": {$ref: "#/components/responses/Denied"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/settle:
    post:
      operationId: settle
      tags: [decisions]
      summary: Correct a reservation to its true cost, or free its place
      requestBody: {$ref: "#/components/requestBodies/Settlement"}
      responses:
        "200": {$ref: "#/components/responses/Settled"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/renew:
    post:
      operationId: renew
      tags: [decisions]
      summary: Make a reservation last for ttl from now
      requestBody: {$ref: "#/components/requestBodies/Renewal"}
      responses:
        "200": {$ref: "#/components/responses/Renewed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/usage:
    post:
      operationId: usage
      tags: [decisions]
      summary: Say what a key has used
      requestBody: {$ref: "#/components/requestBodies/Budget"}
      responses:
        "200": {$ref: "#/components/responses/Usage"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
    get:
      operationId: usageByQuery
      tags: [decisions]
      summary: Say what a key has used
      parameters:
        - {$ref: "#/components/parameters/key"}
        - {$ref: "#/components/parameters/client"}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/tier"}
        - {$ref: "#/components/parameters/rate"}
        - {$ref: "#/components/parameters/burst"}
        - {$ref: "#/components/parameters/concurrent"}
        - {$ref: "#/components/parameters/zone"}
        - {$ref: "#/components/parameters/anchor"}
      responses:
        "200": {$ref: "#/components/responses/Usage"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/batch:
    post:
      operationId: batch
      tags: [decisions]
      summary: Make several decisions, each alone or all or none
      requestBody: {$ref: "#/components/requestBodies/Batch"}
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Impossible"}
        "429": {$ref: "#/components/responses/BatchDenied"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/auth/nginx:
    get:
      operationId: authNginx
      tags: [proxies]
      summary: Apply the rules for nginx's auth_request
      description: Any method will do.
      security: []
      parameters:
        - {$ref: "#/components/parameters/forwardedMethod"}
        - {$ref: "#/components/parameters/forwardedUri"}
        - {$ref: "#/components/parameters/forwardedHost"}
        - {$ref: "#/components/parameters/forwardedFor"}
      responses:
        "200": {$ref: "#/components/responses/Passed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "403": {$ref: "#/components/responses/DeniedForNginx"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/auth/caddy:
    get:
      operationId: authCaddy
      tags: [proxies]
      summary: Apply the rules for Caddy's forward_auth
      description: Any method will do.
      security: []
      parameters:
        - {$ref: "#/components/parameters/forwardedMethod"}
        - {$ref: "#/components/parameters/forwardedUri"}
        - {$ref: "#/components/parameters/forwardedHost"}
        - {$ref: "#/components/parameters/forwardedFor"}
      responses:
        "200": {$ref: "#/components/responses/Passed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "403": {$ref: "#/components/responses/Blocked"}
        "429": {$ref: "#/components/responses/Denied"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/auth/traefik:
    get:
      operationId: authTraefik
      tags: [proxies]
      summary: Apply the rules for Traefik's forwardAuth
      description: Any method will do.
      security: []
      parameters:
        - {$ref: "#/components/parameters/forwardedMethod"}
        - {$ref: "#/components/parameters/forwardedUri"}
        - {$ref: "#/components/parameters/forwardedHost"}
        - {$ref: "#/components/parameters/forwardedFor"}
      responses:
        "200": {$ref: "#/components/responses/Passed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "403": {$ref: "#/components/responses/Blocked"}
        "429": {$ref: "#/components/responses/Denied"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/auth/envoy/{target}:
    get:
      operationId: authEnvoy
      tags: [proxies]
      summary: Apply the rules for Envoy's ext_authz
      description: The method, the Host and what follows the prefix are the client's own.
      security: []
      parameters:
        - {$ref: "#/components/parameters/target"}
        - {$ref: "#/components/parameters/envoyChain"}
      responses:
        "200": {$ref: "#/components/responses/Passed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "403": {$ref: "#/components/responses/Blocked"}
        "429": {$ref: "#/components/responses/Denied"}
        default: {$ref: "#/components/responses/Refused"}
  /healthz:
    servers: [{url: "http://127.0.0.1:8080"}, {url: "http://127.0.0.1:8081"}]
    get:
      operationId: health
      tags: [health]
      summary: Say that the daemon is up
      security: []
      responses:
        "200": {$ref: "#/components/responses/Healthy"}
        default: {$ref: "#/components/responses/Refused"}
  /metrics:
    servers: [{url: "http://127.0.0.1:8081"}]
    get:
      operationId: metrics
      tags: [admin]
      summary: Give the metrics
      responses:
        "200": {$ref: "#/components/responses/Metrics"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/limits:
    servers: [{url: "http://127.0.0.1:8081"}]
    get:
      operationId: limits
      tags: [admin]
      summary: List the limits and their totals
      parameters:
        - {$ref: "#/components/parameters/anyLimit"}
      responses:
        "200": {$ref: "#/components/responses/Limits"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/reload:
    servers: [{url: "http://127.0.0.1:8081"}]
    post:
      operationId: reload
      tags: [admin]
      summary: Read the rules file again
      responses:
        "200": {$ref: "#/components/responses/Limits"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "422": {$ref: "#/components/responses/Impossible"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/inspect:
    servers: [{url: "http://127.0.0.1:8081"}]
    get:
      operationId: inspect
      tags: [admin]
      summary: Say where a key stands
      parameters:
        - {$ref: "#/components/parameters/operatorKey"}
        - {$ref: "#/components/parameters/anyLimit"}
        - {$ref: "#/components/parameters/salt"}
      responses:
        "200": {$ref: "#/components/responses/Keys"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/reset:
    servers: [{url: "http://127.0.0.1:8081"}]
    post:
      operationId: reset
      tags: [admin]
      summary: Forget a key's usage
      parameters:
        - {$ref: "#/components/parameters/operatorKey"}
        - {$ref: "#/components/parameters/anyLimit"}
        - {$ref: "#/components/parameters/salt"}
      responses:
        "200": {$ref: "#/components/responses/Keys"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/ban:
    servers: [{url: "http://127.0.0.1:8081"}]
    post:
      operationId: ban
      tags: [admin]
      summary: Refuse a key, an address, a range or a client
      parameters:
        - {$ref: "#/components/parameters/operatorKey"}
        - {$ref: "#/components/parameters/anyLimit"}
        - {$ref: "#/components/parameters/salt"}
        - {$ref: "#/components/parameters/for"}
        - {$ref: "#/components/parameters/reason"}
      responses:
        "200": {$ref: "#/components/responses/Keys"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/unban:
    servers: [{url: "http://127.0.0.1:8081"}]
    post:
      operationId: unban
      tags: [admin]
      summary: Lift a ban
      parameters:
        - {$ref: "#/components/parameters/operatorKey"}
        - {$ref: "#/components/parameters/anyLimit"}
        - {$ref: "#/components/parameters/salt"}
      responses:
        "200": {$ref: "#/components/responses/Keys"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/bans:
    servers: [{url: "http://127.0.0.1:8081"}]
    get:
      operationId: bans
      tags: [admin]
      summary: List the bans, longest first
      parameters:
        - {$ref: "#/components/parameters/anyLimit"}
        - {$ref: "#/components/parameters/rows"}
        - {$ref: "#/components/parameters/salt"}
      responses:
        "200": {$ref: "#/components/responses/Keys"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/top:
    servers: [{url: "http://127.0.0.1:8081"}]
    get:
      operationId: top
      tags: [admin]
      summary: List the keys that were denied most, or have spent most
      parameters:
        - {$ref: "#/components/parameters/anyLimit"}
        - {$ref: "#/components/parameters/rows"}
        - {$ref: "#/components/parameters/by"}
        - {$ref: "#/components/parameters/shadow"}
        - {$ref: "#/components/parameters/salt"}
      responses:
        "200": {$ref: "#/components/responses/Top"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/tail:
    servers: [{url: "http://127.0.0.1:8081"}]
    get:
      operationId: tail
      tags: [admin]
      summary: List the latest denials, oldest first
      parameters:
        - {$ref: "#/components/parameters/anyLimit"}
        - {$ref: "#/components/parameters/tailKey"}
        - {$ref: "#/components/parameters/since"}
        - {$ref: "#/components/parameters/until"}
        - {$ref: "#/components/parameters/after"}
        - {$ref: "#/components/parameters/rows"}
        - {$ref: "#/components/parameters/salt"}
      responses:
        "200": {$ref: "#/components/responses/Record"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Required if the daemon has a token.}

  parameters:
    key: {name: key, in: query, schema: {$ref: "#/components/schemas/Key"}}
    client: {name: client, in: query, schema: {$ref: "#/components/schemas/Client"}}
    limit: {name: limit, in: query, schema: {$ref: "#/components/schemas/LimitName"}}
    tier: {name: tier, in: query, schema: {$ref: "#/components/schemas/TierName"}}
    rate: {name: rate, in: query, schema: {$ref: "#/components/schemas/Rate"}}
    burst: {name: burst, in: query, schema: {$ref: "#/components/schemas/Burst"}}
    concurrent: {name: concurrent, in: query, schema: {$ref: "#/components/schemas/Concurrent"}}
    zone: {name: zone, in: query, schema: {$ref: "#/components/schemas/Zone"}}
    anchor: {name: anchor, in: query, schema: {$ref: "#/components/schemas/Anchor"}}
    cost: {name: cost, in: query, schema: {$ref: "#/components/schemas/Cost"}}
    forwardedMethod: {name: X-Forwarded-Method, in: header, required: true, schema: {type: string}}
    forwardedUri: {name: X-Forwarded-Uri, in: header, required: true, description: The raw path and query., schema: {type: string}}
    forwardedHost: {name: X-Forwarded-Host, in: header, schema: {type: string}}
    forwardedFor: {name: X-Forwarded-For, in: header, schema: {type: string}}
    target: {name: target, in: path, required: true, description: "The client's path and query, slashes and all.", schema: {type: string}}
    envoyChain: {name: X-Weir-Forwarded-For, in: header, required: true, description: The X-Forwarded-For that ends in Envoy's peer., schema: {type: string}}
    anyLimit: {name: limit, in: query, description: Only this limit., schema: {type: string}}
    operatorKey: {name: key, in: query, required: true, description: "A key, an address or a client, or a key as a row shows it.", schema: {type: string}}
    tailKey: {name: key, in: query, description: "Only this key, address, range or client.", schema: {type: string}}
    salt: {name: salt, in: query, description: Gives rows an id that is the same on every daemon., schema: {type: string, maxLength: 64}}
    rows: {name: "n", in: query, description: The most rows., schema: {type: integer, minimum: 1, default: 20}}
    for: {name: for, in: query, description: "A duration such as 2days, or forever.", schema: {type: string, default: 1h}}
    reason: {name: reason, in: query, schema: {type: string, maxLength: 200}}
    by: {name: by, in: query, schema: {type: string, enum: [denials, usage], default: denials}}
    shadow: {name: shadow, in: query, description: Count what shadow rules would have denied. Not with by=usage., schema: {type: boolean}}
    since: {name: since, in: query, schema: {type: string, format: date-time}}
    until: {name: until, in: query, schema: {type: string, format: date-time}}
    after: {name: after, in: query, description: "To follow the record, the highest `updated` seen so far.", schema: {type: integer, format: int64}}

  requestBodies:
    Budget:
      required: true
      content:
        application/json: {schema: {$ref: "#/components/schemas/Budget"}}
        application/x-www-form-urlencoded: {schema: {$ref: "#/components/schemas/Budget"}}
    Call:
      required: true
      content:
        application/json: {schema: {$ref: "#/components/schemas/Call"}}
        application/x-www-form-urlencoded: {schema: {$ref: "#/components/schemas/Call"}}
    Reservation:
      required: true
      content:
        application/json: {schema: {$ref: "#/components/schemas/Reservation"}}
        application/x-www-form-urlencoded: {schema: {$ref: "#/components/schemas/Reservation"}}
    Settlement:
      required: true
      content:
        application/json: {schema: {$ref: "#/components/schemas/Settlement"}}
        application/x-www-form-urlencoded: {schema: {$ref: "#/components/schemas/Settlement"}}
    Renewal:
      required: true
      content:
        application/json: {schema: {$ref: "#/components/schemas/Renewal"}}
        application/x-www-form-urlencoded: {schema: {$ref: "#/components/schemas/Renewal"}}
    Batch:
      required: true
      content:
        application/json: {schema: {$ref: "#/components/schemas/Batch"}}

  headers:
    X-RateLimit-Limit: {description: The rate., schema: {type: integer, format: int64}}
    X-RateLimit-Remaining: {description: "Units left, never above the rate.", schema: {type: integer, format: int64}}
    X-RateLimit-Reset: {description: "When the key is fully rested, in Unix seconds.", schema: {type: integer, format: int64}}
    RateLimit: {description: "Units left, and seconds until there is one more.", schema: {type: string, example: '"default";r=99;t=1'}}
    RateLimit-Policy: {description: "The limit's name, rate and period in seconds.", schema: {type: string, example: '"default";q=100;w=60'}}
    Retry-After: {description: "Whole seconds, rounded up.", schema: {type: integer, format: int64, minimum: 1}}
    X-RateLimit-Body: {description: The JSON of the denial., schema: {type: string}}
    WWW-Authenticate: {required: true, schema: {type: string, enum: [Bearer]}}
    Allow: {description: "On a 405, the route's methods.", schema: {type: string}}

  responses:
    Allowed:
      description: The call is allowed. Under an unlimited rate or in shadow mode there are no headers.
      headers:
        X-RateLimit-Limit: {$ref: "#/components/headers/X-RateLimit-Limit"}
        X-RateLimit-Remaining: {$ref: "#/components/headers/X-RateLimit-Remaining"}
        X-RateLimit-Reset: {$ref: "#/components/headers/X-RateLimit-Reset"}
        RateLimit: {$ref: "#/components/headers/RateLimit"}
        RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Decision"}
    Denied:
      description: The call is denied. With no rate-limit headers, it is the daemon that is at a bound.
      headers:
        X-RateLimit-Limit: {$ref: "#/components/headers/X-RateLimit-Limit"}
        X-RateLimit-Remaining: {$ref: "#/components/headers/X-RateLimit-Remaining"}
        X-RateLimit-Reset: {$ref: "#/components/headers/X-RateLimit-Reset"}
        RateLimit: {$ref: "#/components/headers/RateLimit"}
        RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
        Retry-After: {$ref: "#/components/headers/Retry-After"}
      content:
        application/json:
          schema: {anyOf: [{$ref: "#/components/schemas/Decision"}, {$ref: "#/components/schemas/Problem"}]}
    Batch:
      description: The decisions, in order.
      headers:
        X-RateLimit-Limit: {$ref: "#/components/headers/X-RateLimit-Limit"}
        X-RateLimit-Remaining: {$ref: "#/components/headers/X-RateLimit-Remaining"}
        X-RateLimit-Reset: {$ref: "#/components/headers/X-RateLimit-Reset"}
        RateLimit: {$ref: "#/components/headers/RateLimit"}
        RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/BatchAnswer"}
    BatchDenied:
      description: An all-or-none batch is denied, or the daemon is at a bound.
      headers:
        X-RateLimit-Limit: {$ref: "#/components/headers/X-RateLimit-Limit"}
        X-RateLimit-Remaining: {$ref: "#/components/headers/X-RateLimit-Remaining"}
        X-RateLimit-Reset: {$ref: "#/components/headers/X-RateLimit-Reset"}
        RateLimit: {$ref: "#/components/headers/RateLimit"}
        RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
        Retry-After: {$ref: "#/components/headers/Retry-After"}
      content:
        application/json:
          schema: {anyOf: [{$ref: "#/components/schemas/BatchAnswer"}, {$ref: "#/components/schemas/Problem"}]}
    Settled:
      description: The reservation is settled.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Settled"}
    Renewed:
      description: The reservation is renewed.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Renewed"}
    Usage:
      description: What the key has used.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Usage"}
    Passed:
      description: The request may go on. If no rule applies there are no headers.
      headers:
        X-RateLimit-Limit: {$ref: "#/components/headers/X-RateLimit-Limit"}
        X-RateLimit-Remaining: {$ref: "#/components/headers/X-RateLimit-Remaining"}
        X-RateLimit-Reset: {$ref: "#/components/headers/X-RateLimit-Reset"}
        RateLimit: {$ref: "#/components/headers/RateLimit"}
        RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
    Blocked:
      description: A rule blocks the request, or the caller is no trusted proxy.
      content:
        application/json:
          schema: {anyOf: [{$ref: "#/components/schemas/Decision"}, {$ref: "#/components/schemas/Problem"}]}
    DeniedForNginx:
      description: The request is denied, with no body; or the caller is no trusted proxy, with the JSON of a Problem.
      headers:
        X-RateLimit-Limit: {$ref: "#/components/headers/X-RateLimit-Limit"}
        X-RateLimit-Remaining: {$ref: "#/components/headers/X-RateLimit-Remaining"}
        X-RateLimit-Reset: {$ref: "#/components/headers/X-RateLimit-Reset"}
        RateLimit: {$ref: "#/components/headers/RateLimit"}
        RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
        Retry-After: {$ref: "#/components/headers/Retry-After"}
        X-RateLimit-Body: {$ref: "#/components/headers/X-RateLimit-Body"}
    Healthy:
      description: The daemon is up.
      content:
        text/plain: {schema: {type: string}}
    Metrics:
      description: The metrics, in Prometheus's text format.
      content:
        text/plain: {schema: {type: string}}
    Limits:
      description: A row for each limit.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [results]
            properties:
              results: {type: array, items: {$ref: "#/components/schemas/Limit"}}
    Keys:
      description: A row for each key and limit.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [results]
            properties:
              results: {type: array, items: {$ref: "#/components/schemas/KeyStatus"}}
    Top:
      description: A row for each key and limit.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [results]
            properties:
              results: {type: array, items: {$ref: "#/components/schemas/TopKey"}}
    Record:
      description: A row for each denial and its repeats.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [results]
            properties:
              results: {type: array, items: {$ref: "#/components/schemas/RecordEntry"}}
    Invalid:
      description: A parameter is missing, unknown, repeated or malformed.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
    Unauthorized:
      description: The token is missing or wrong.
      headers:
        WWW-Authenticate: {$ref: "#/components/headers/WWW-Authenticate"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
    Forbidden:
      description: The daemon has no token, and the request comes from a web page.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
    NotFound:
      description: There is no such limit, reservation or client.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
    Conflict:
      description: Another ban still applies.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
    TooLarge:
      description: The batch has over 1,000 entries, or 1 MiB.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
    Impossible:
      description: The cost can never fit, the limit does not take this call, or the rules file is refused.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
    Refused:
      description: >-
        Any request can be refused for its method (405), its time (408), its size (413, 431) or its body's type (415),
        because the daemon or a limit is at a bound (409, 429), or for a fault of the daemon's (500).
      headers:
        Retry-After: {$ref: "#/components/headers/Retry-After"}
        Allow: {$ref: "#/components/headers/Allow"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}

  schemas:
    Key: {type: string, maxLength: 1024, description: Whose budget to use. Give this or client.}
    Client: {type: string, maxLength: 1024, description: "In place of key, the budget that a rule with `key: client` spends for this id."}
    LimitName: {type: string, default: default, description: A name under `limits` in the rules file.}
    TierName: {type: string, description: Picks a rate from the limit's tiers.}
    Rate: {type: string, example: 500/min, description: The rate for this call.}
    Burst: {type: integer, format: int64, minimum: 1, description: A bucket's capacity for this call.}
    Concurrent: {type: integer, format: int64, minimum: 1, description: The places in flight for this call.}
    Zone: {type: string, example: Europe/Berlin, description: A calendar's time zone for this call.}
    Anchor: {type: integer, minimum: 1, maximum: 31, description: The day on which a month starts for this call.}
    Cost: {type: integer, format: int64, minimum: 0, default: 1, description: 0 is free.}
    Ttl: {type: string, default: 15min, description: "How long a reservation can be settled, up to 24h."}
    ReservationId: {type: string, description: Names a reservation.}
    Budget:
      type: object
      additionalProperties: false
      properties:
        key: {$ref: "#/components/schemas/Key"}
        client: {$ref: "#/components/schemas/Client"}
        limit: {$ref: "#/components/schemas/LimitName"}
        tier: {$ref: "#/components/schemas/TierName"}
        rate: {$ref: "#/components/schemas/Rate"}
        burst: {$ref: "#/components/schemas/Burst"}
        concurrent: {$ref: "#/components/schemas/Concurrent"}
        zone: {$ref: "#/components/schemas/Zone"}
        anchor: {$ref: "#/components/schemas/Anchor"}
    Call:
      type: object
      additionalProperties: false
      properties:
        key: {$ref: "#/components/schemas/Key"}
        client: {$ref: "#/components/schemas/Client"}
        limit: {$ref: "#/components/schemas/LimitName"}
        tier: {$ref: "#/components/schemas/TierName"}
        rate: {$ref: "#/components/schemas/Rate"}
        burst: {$ref: "#/components/schemas/Burst"}
        concurrent: {$ref: "#/components/schemas/Concurrent"}
        zone: {$ref: "#/components/schemas/Zone"}
        anchor: {$ref: "#/components/schemas/Anchor"}
        cost: {$ref: "#/components/schemas/Cost"}
    Reservation:
      type: object
      additionalProperties: false
      properties:
        key: {$ref: "#/components/schemas/Key"}
        client: {$ref: "#/components/schemas/Client"}
        limit: {$ref: "#/components/schemas/LimitName"}
        tier: {$ref: "#/components/schemas/TierName"}
        rate: {$ref: "#/components/schemas/Rate"}
        burst: {$ref: "#/components/schemas/Burst"}
        concurrent: {$ref: "#/components/schemas/Concurrent"}
        zone: {$ref: "#/components/schemas/Zone"}
        anchor: {$ref: "#/components/schemas/Anchor"}
        cost: {$ref: "#/components/schemas/Cost"}
        ttl: {$ref: "#/components/schemas/Ttl"}
    Settlement:
      type: object
      additionalProperties: false
      required: [id]
      properties:
        id: {$ref: "#/components/schemas/ReservationId"}
        cost: {type: integer, format: int64, minimum: 0, description: The true total. Only a place in flight needs none.}
    Renewal:
      type: object
      additionalProperties: false
      required: [id]
      properties:
        id: {$ref: "#/components/schemas/ReservationId"}
        ttl: {$ref: "#/components/schemas/Ttl"}
    Batch:
      type: object
      additionalProperties: false
      required: [requests]
      properties:
        all: {type: boolean, default: false, description: Charge every entry or none.}
        requests: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/BatchEntry"}}
    BatchEntry:
      type: object
      additionalProperties: false
      properties:
        key: {$ref: "#/components/schemas/Key"}
        client: {$ref: "#/components/schemas/Client"}
        limit: {$ref: "#/components/schemas/LimitName"}
        tier: {$ref: "#/components/schemas/TierName"}
        rate: {$ref: "#/components/schemas/Rate"}
        burst: {$ref: "#/components/schemas/Burst"}
        concurrent: {$ref: "#/components/schemas/Concurrent"}
        zone: {$ref: "#/components/schemas/Zone"}
        anchor: {$ref: "#/components/schemas/Anchor"}
        cost: {$ref: "#/components/schemas/Cost"}
        reserve: {type: boolean, default: false}
        ttl: {type: string, description: Only with reserve.}
    Decision:
      type: object
      additionalProperties: false
      required: [allowed]
      properties:
        allowed: {type: boolean, description: Whether the cost fitted.}
        capacity: {type: integer, format: int64, description: The most that one key can hold.}
        remaining: {type: integer, format: int64, description: Whole units that could be taken now.}
        retryAfterMs: {type: integer, format: int64, description: The shortest wait after which this call fits.}
        resetAfterMs: {type: integer, format: int64, description: Until the key is fully rested.}
        delayMs: {type: integer, format: int64, description: How long the caller must wait under a leaky bucket.}
        unlimited: {type: boolean, description: In place of capacity and remaining.}
        shadowed: {type: boolean, description: Only shadow mode let the call through.}
        error: {type: string, description: On a denial.}
        message: {type: string, description: "On a denial, a sentence for people."}
        retryAfter: {type: integer, format: int64, description: "On a denial, the wait in seconds."}
        limit: {type: string, description: "On a denial, the limit's name."}
        id: {$ref: "#/components/schemas/ReservationId"}
    BatchAnswer:
      type: object
      description: With `all`, the other fields repeat the binding entry's.
      additionalProperties: false
      required: [results]
      properties:
        results: {type: array, items: {$ref: "#/components/schemas/Decision"}}
        binding: {type: integer, description: The index of the binding entry.}
        allowed: {type: boolean}
        capacity: {type: integer, format: int64}
        remaining: {type: integer, format: int64}
        retryAfterMs: {type: integer, format: int64}
        resetAfterMs: {type: integer, format: int64}
        delayMs: {type: integer, format: int64}
        unlimited: {type: boolean}
        shadowed: {type: boolean}
        error: {type: string}
        message: {type: string}
        retryAfter: {type: integer, format: int64}
        limit: {type: string}
    Settled:
      type: object
      additionalProperties: false
      required: [settled]
      properties:
        settled: {type: boolean, description: False if it was settled before.}
    Renewed:
      type: object
      additionalProperties: false
      required: [renewed]
      properties:
        renewed: {type: boolean}
    Usage:
      type: object
      additionalProperties: false
      required: [used, resetAfterMs]
      properties:
        used: {type: integer, format: int64, description: Debt included.}
        capacity: {type: integer, format: int64}
        unlimited: {type: boolean, description: In place of capacity.}
        resetAfterMs: {type: integer, format: int64}
    Problem:
      type: object
      additionalProperties: false
      required: [error, message]
      properties:
        error: {type: string, description: The status in words.}
        message: {type: string, description: The cause.}
        retryAfter: {type: integer, description: "On a 429, the wait in seconds."}
        listener: {type: string, description: "For an unknown route, which listener this is."}
    Limit:
      type: object
      additionalProperties: false
      required: [limit, algorithm, terms, rate, periodMs, capacity, shared, keys, banned, allowed, denied, shadowed]
      properties:
        limit: {type: string}
        algorithm: {type: string}
        terms: {type: string, example: 100/month}
        rate: {type: integer, format: int64}
        periodMs: {type: integer, format: int64, description: "For a month or a year, the mean."}
        capacity: {type: integer, format: int64}
        shared: {type: boolean}
        keys: {type: integer, format: int64}
        banned: {type: integer, format: int64}
        allowed: {type: integer, format: int64}
        denied: {type: integer, format: int64}
        shadowed: {type: integer, format: int64}
    KeyStatus:
      type: object
      additionalProperties: false
      required: [limit, key, terms, used, capacity, remaining, retryAfterMs, resetAfterMs, bannedForMs]
      properties:
        limit: {type: string, description: "`*` for an address, a range or a client that is banned from everything."}
        key: {type: string, description: Masked where it could be a secret.}
        terms: {type: string}
        used: {type: integer, format: int64}
        capacity: {type: integer, format: int64}
        remaining: {type: integer, format: int64}
        retryAfterMs: {type: integer, format: int64}
        resetAfterMs: {type: integer, format: int64}
        bannedForMs: {type: integer, format: int64}
        forever: {type: boolean}
        reason: {type: string}
        cleared: {type: integer, format: int64, description: What the key had used before a reset.}
        degraded: {type: boolean, description: "Redis is away, so this is one node's view."}
        id: {type: string, description: With a salt.}
        ban: {type: string, description: "With a salt, the key under which other nodes list a ban of this one."}
    TopKey:
      type: object
      additionalProperties: false
      required: [limit, key]
      properties:
        limit: {type: string}
        key: {type: string}
        denied: {type: integer, format: int64, description: By denials.}
        spent: {type: integer, format: int64, description: By usage.}
        id: {type: string, description: With a salt.}
    RecordEntry:
      type: object
      additionalProperties: false
      required: [time, last, outcome, count]
      properties:
        time: {type: string, format: date-time}
        last: {type: string, format: date-time}
        outcome: {type: string, enum: [denied, shadowed, blocked, new-ban, banned, dropped]}
        count: {type: integer, format: int64}
        rule: {type: string}
        limit: {type: string}
        terms: {type: string}
        key: {type: string}
        client: {type: string}
        address: {type: string}
        method: {type: string}
        path: {type: string}
        retryAfterMs: {type: integer, format: int64}
        serial: {type: integer, format: int64, description: Stays the same as the count grows.}
        updated: {type: integer, format: int64, description: Rises with each change.}
