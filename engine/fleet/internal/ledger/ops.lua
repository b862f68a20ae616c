
-- Reads each Op as Op.encode wrote it, runs it, and writes what Op.decode reads.
local input, position, keyIndex = ARGV[1], 9, 0
local none = {}
local plain = {ahead = 0, charge = 0, wanted = 0, refunds = none}
local openKinds = {'hold', 'lease', 'doubt', 'filed'}

local function nextKey()
  keyIndex = keyIndex + 1
  return KEYS[keyIndex]
end

local function readMore()
  local m, flag, refunds, closes, opens = {refunds = {}, closes = {}, opens = {}}
  m.ahead, m.patience, m.charge, m.wanted, m.divisor, m.floor, m.keep, refunds, closes, opens, flag, position =
    unpack('<dddddddI4I4I4B', input, position)
  m.reserves, m.set = flag % 2 == 1, places and key or flag % 4 >= 2 and nextKey()
  m.late = flag % 16 >= 8
  if flag >= 16 then
    m.once, m.onceFor, position = nextKey(), unpack('<d', input, position)
  end
  if flag % 8 >= 4 then
    m.periods = {unpack('<dddd', input, position)}
    position = table.remove(m.periods)
  end
  for i = 1, refunds do
    local g = {}
    g.units, g.generation, g.at, g.used, g.returned, g.serial, flag, position = unpack('<ddddddB', input, position)
    m.refunds[i], g.booked = g, flag == 1
  end
  for i = 1, closes do
    m.closes[i], position = unpack('c20', input, position)
  end
  for i = 1, opens do
    local o = {}
    o.id, o.units, o.lasts, o.ticket, flag, position = unpack('<c12dddB', input, position)
    m.opens[i], o.kind, o.key = o, openKinds[flag], o.ticket > 0 and nextKey()
  end
  return m
end

-- runInFull runs an Op that is more than a plain take or peek.
local function runInFull()
  local status, open, recorded = nil, 0, 0
  if verb >= SETTLE then
    local id, due, gone
    id, due, position = unpack('<c12d', input, position)
    status, gone = redeem(nextKey(), id, due)
    recorded = gone and 0 or RECORDED
  elseif more.once and call('GET', more.once) then
    status = REPEATED
  end
  if not status then
    open = more.set and closeUnits(more.set, more.closes) or 0
    local used, lease, wait, reset, other, generation, at, ticks, returned, serial = run(open)
    if used then
      if more.once then
        call('SET', more.once, '', 'PXAT', expiry(now + more.onceFor))
      end
      if lease > 0 or verb == TELL and more.wanted > 0 then
        noteLease(lease)
      elseif not admitted and not (more.set and used + cost - capacity > open) then
        wait = waitForLeases(used, wait)
      end
      local sum = open
      for _, o in ipairs(more.opens) do
        if o.kind == 'lease' then
          sum = openUnits(more.set, sum, o.id, o.units + lease, now + max(o.lasts, reset))
        elseif o.kind == 'doubt' then
          sum = openUnits(more.set, sum, o.id, o.units, now + reset)
        elseif o.kind and admitted then
          if o.kind == 'filed' then
            issue(o.key, now + o.ticket, o.units, 0, 0, 0, 0, 0)
          elseif o.key then
            issue(o.key, now + o.ticket, o.units, generation, at, ticks, returned, serial)
          end
          if o.lasts > 0 then
            sum = openUnits(more.set, sum, o.id, o.units, now + o.lasts)
          end
        end
      end
      return pack('<Bddddd dddddd', recorded + (admitted and ADMITTED or DENIED), places and sum or used, lease, wait, reset, other,
        open, generation, at, ticks, returned, serial)
    end
  end
  return pack('<Bddddd dddddd', recorded + (status or MISTIMED), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
end

-- Most keys are new, and take the same cost under the same limit. So once a plain Op has made a key,
-- the next one like it is tried as a copy, which takes one command where reading first takes two.
local plainSize, sub, maker = 34, string.sub, nil
local replies, count, size = {pack('<d', now)}, 1, #input
while position < size do
  local op = sub(input, position, position + plainSize - 1)
  keyIndex, count, position = keyIndex + 1, count + 1, position + plainSize
  key = KEYS[keyIndex]
  if op == maker and call('SET', key, written, 'PXAT', writtenExpiry, 'NX') then
    replies[count] = replies[count - 1]
  else
    local full
    verb, full, capacity, tickRate, unit, cost = unpack('<BBdddd', op)
    if full == 0 then
      more, written = plain, nil
      local used, lease, wait, reset, other = run()
      if not admitted then
        wait = waitForLeases(used, wait)
      end
      replies[count] = pack('<Bddddd', admitted and ADMITTED or DENIED, used, lease, wait, reset, other)
      maker = absent and written and op
    else
      more, maker = readMore(), nil
      replies[count] = runInFull()
    end
  end
end
return table.concat(replies)
