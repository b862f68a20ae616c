-- The opening of every script. A script is this file, open.lua, an algorithm's file, and ops.lua,
-- which calls the algorithm's `run` once for each Op (see op.go).
--
-- Numbers travel as packed doubles and are all whole and below 2^53, so none is rounded.
-- Times are Unix microseconds.
local call, pack, unpack = redis.call, struct.pack, struct.unpack
local min, max, floor, ceil, format = math.min, math.max, math.floor, math.ceil, string.format
local PEEK, TAKE, TAKE_NOW, BOOK, TELL, SETTLE, RENEW, CHECK, PURGE = 0, 1, 2, 3, 4, 5, 6, 7, 8

-- `now` times the budgets. `stamp` is always Redis's own clock: it tells a key from an earlier one
-- of the same name, also while a test holds `now` still. Such a test's keys last an hour longer.
local clock = call('TIME')
local stamp = clock[1] * 1e6 + clock[2]
local now, expiryShift = unpack('<d', ARGV[1]), 0
if now == 0 then
  now = stamp
else
  expiryShift = stamp - now + 3600e6
end

-- The Op that is being run. `more` has the fields that a plain take leaves out.
local key, verb, capacity, tickRate, unit, cost, more
local admitted

-- Lua's own conversion keeps 14 digits, too few for a time.
local function whole(n)
  return format('%d', n)
end

local function expiry(at)
  return format('%d', (at + expiryShift) / 1000 + 1)
end

-- get and set read and write a key that is a string. They leave a trace for ops.lua.
local absent, written, writtenExpiry

local function get()
  local value = call('GET', key)
  absent = not value
  return value
end

local function set(value, lapses)
  written, writtenExpiry = value, expiry(lapses)
  call('SET', key, value, 'PXAT', writtenExpiry)
end

-- admit judges the cost against the units in use. It returns the units to take, and how many of
-- them are a lease, which is at most `wanted`.
local function admit(used, wanted)
  local rest = capacity - used - cost
  admitted = cost == 0 or rest >= more.ahead
  if not admitted or verb == PEEK then
    return 0, 0
  elseif wanted == 0 then
    return cost, 0
  end
  -- Leases shrink as the budget runs out, so that little of its end is stranded on one node.
  rest = max(0, rest - more.keep)
  local lease = min(wanted, rest, max(floor(rest / more.divisor), more.floor))
  return cost + lease, lease
end

-- awaited returns the usage whose wait to report: that at which a denied cost fits, or else that
-- at which one more unit is free.
local function awaited(used)
  if admitted then
    return max(0, min(used, capacity) - 1)
  end
  return max(0, capacity - cost - more.ahead)
end

-- A lease expires with its window, so in the last second it is cut to what can still be spent.
local function tapered(left)
  return left < 1e6 and floor(more.wanted * left / 1e6) or more.wanted
end

-- An algorithm's `run` returns the Reply's Used, Leased, Wait and Reset, then its Delay or the time
-- left of its window, then the fields of a Receipt. It returns nothing if it cannot tell the period.
