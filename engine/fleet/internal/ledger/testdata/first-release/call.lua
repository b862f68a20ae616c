-- The opening of every script: it reads one Call (see call.go) and Redis's clock.
-- Numbers travel as packed doubles and are all whole and below 2^53, so none is rounded.
-- Times are Unix microseconds.
local key, refunds, costs = KEYS[1], ARGV[2], ARGV[3]
local capacity, pace, unit, taking, charge, wanted, spread, slack, runway = struct.unpack('<ddddddddd', ARGV[1])
local min, max, floor, ceil = math.min, math.max, math.floor, math.ceil

local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]

-- admit goes through the costs in order, as Reply.Admit does. It returns the units to take
-- from those that are free, how many of them are a lease, and the cost whose wait to report:
-- the least that was refused, or else 1.
local function admit(free)
  local taken, refused = 0, nil
  for i = 1, #costs, 8 do
    local cost = struct.unpack('<d', costs, i)
    if cost <= free - taken then
      taken = taken + cost
    elseif not refused or cost < refused then
      refused = cost
    end
  end
  if refused or taking == 0 then
    return taken * taking, 0, refused or 1
  end
  -- Leases shrink as the budget runs out, so that little of its end is stranded on one node.
  local rest = free - taken
  local lease = min(wanted, rest, max(floor(rest / spread), slack))
  return taken + lease, lease, 1
end

-- Lua's own conversion keeps 14 digits, too few for a time.
local function whole(n)
  return string.format('%d', n)
end

local function reply(free, lease, wait, reset, born, at, used, returned)
  return struct.pack('<dddddddd', free, lease, wait, reset, born, at, used, returned)
end

