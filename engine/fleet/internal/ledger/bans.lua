-- The fleet's log of bans: one exchange of package banlog. Times are Unix microseconds.
--
-- head    the log's generation and its last serial number
-- log     each entry, scored by the serial number of its last change
-- serials each entry's id, with the same score
-- ends    each entry's id, scored by the time until which it is kept
--
-- An entry is its id (topic and key), its origin, and then: forced, made, until, kept.
local head, log, serials, ends = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local at, readGeneration, readSerial, pageSize, maxEarned, maxEntries = struct.unpack('<dddddd', ARGV[1])
local posts, layout, size = ARGV[2], '<c24c8dddd', 64
local max = math.max

local clock = redis.call('TIME')
local realNow = clock[1] * 1e6 + clock[2]
local now = at > 0 and at or realNow

local function whole(n)
  return string.format('%d', n)
end

local generation, serial = 0, 0
local state = redis.call('GET', head)
if state then
  generation, serial = struct.unpack('<dd', state)
end
-- A replica that was behind has the same generation, and fewer changes.
local lost = readGeneration ~= 0 and (generation ~= readGeneration or serial < readSerial)
if generation ~= readGeneration or lost then
  readSerial = 0
end

local function find(id)
  local score = redis.call('ZSCORE', serials, id)
  return score and redis.call('ZRANGEBYSCORE', log, score, score)[1]
end

local function put(id, origin, forced, made, untilTime, kept, old)
  -- Serial numbers follow the clock, so that a replica which takes over does not use one again.
  serial = max(serial + 1, realNow)
  if old then
    redis.call('ZREM', log, old)
  end
  redis.call('ZADD', log, whole(serial), struct.pack(layout, id, origin, forced, made, untilTime, kept))
  redis.call('ZADD', serials, whole(serial), id)
  redis.call('ZADD', ends, whole(kept), id)
end

-- post returns false if there is no room.
local function post(id, origin, forced, age, left, covers)
  local made, untilTime = now - age, now + left
  local kept, old = max(untilTime, now + covers), find(id)
  if not old then
    if kept > now then
      if redis.call('ZCARD', ends) >= (forced == 1 and maxEntries or maxEarned) then
        return false
      end
      put(id, origin, forced, made, untilTime, kept)
    end
    return true
  end
  local _, oldOrigin, oldForced, oldMade, oldUntil, oldKept = struct.unpack(layout, old)
  -- Ages leave out the time on the network, so within a second operators go in order of arrival.
  if forced == 1 and made + 1e6 >= oldMade or forced == 0 and left > 0 and oldUntil <= now and made >= oldMade then
    -- What an operator has lifted stays lifted for a node that is away, whatever ban follows.
    put(id, origin, max(forced, oldForced), made, untilTime, max(kept, oldKept), old)
  elseif forced == 1 then
    -- The poster has to hear again what it could not replace.
    put(id, oldOrigin, oldForced, oldMade, oldUntil, oldKept, old)
  end
  return true
end

local refused = 0
if #posts > 0 then
  if generation == 0 then
    generation = realNow
  end
  -- This write comes first because a full Redis refuses it, and would let a script that has deleted go on.
  redis.call('SET', head, struct.pack('<dd', generation, serial))
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', ends, '-inf', whole(now), 'LIMIT', 0, #posts / size + 16)) do
    redis.call('ZREM', log, find(id) or '')
    redis.call('ZREM', serials, id)
    redis.call('ZREM', ends, id)
  end
  for i = 1, #posts, size do
    if not post(struct.unpack(layout, posts, i)) then
      refused = refused + 1
    end
  end
  redis.call('SET', head, struct.pack('<dd', generation, serial))
  local last = tonumber(redis.call('ZRANGE', ends, -1, -1, 'WITHSCORES')[2]) or now
  for _, key in ipairs(KEYS) do
    redis.call('PEXPIREAT', key, whole((realNow + max(last - now, 0)) / 1000 + 1000))
  end
end

local page, next = {}, serial
if serial > readSerial then
  local found = redis.call('ZRANGEBYSCORE', log, '(' .. whole(readSerial), '+inf', 'WITHSCORES', 'LIMIT', 0, pageSize)
  for i = 1, #found, 2 do
    page[#page + 1] = found[i]
  end
  if #page == pageSize then
    next = tonumber(found[#found])
  end
end
return struct.pack('<ddddd', now, generation, next, lost and 1 or 0, refused) .. table.concat(page)
