
-- A token bucket, or if `queues` a leaky one. Usage is counted in ticks: a unit is `unit` ticks, and
-- `tickRate` ticks refill each microsecond. `returned` is the sum of this generation's refunds, in
-- units, and `generation` changes whenever receipts could no longer be trusted.
--
-- The value is those six numbers. Once the key has had a mark, the last serial and the marks follow.
-- Nodes of the first release drop them when they write, which leaves refunds to the receipts.
local layout, most = '<dddddd', 2 ^ 52

-- refund gives back the lesser of the unused units and the lowest that the usage has been since their
-- grant. The marks know that. Failing them, it is at least the usage just after the grant less later
-- refunds (but at least the grant itself), less all that has refilled since.
local function refund(grant, at, used, generation, returned, ownRate, ownUnit, marks)
  local ticks, lowest = grant.units * ownUnit, lowestSince(marks, grant.serial)
  if grant.generation == generation and grant.at <= at then
    local refilled = (at - grant.at) * ownRate
    lowest = max(lowest, max(ticks, grant.used - (returned - grant.returned) * ownUnit) - refilled)
  elseif grant.booked then
    return 0, marks -- a later booking has been given the turn after this one
  end
  local back = min(ticks, lowest, used)
  if back <= 0 then
    return 0, marks
  end
  return back, mapMarks(marks, function(serial, low)
    return serial <= grant.serial and min(low, lowest - back) or max(low, lowest) - back
  end)
end

-- convert changes ticks from the key's own unit to the Op's. Whole units stay whole, and a fraction
-- is rounded up if `up` is 1 and down if it is -1.
local function convert(ticks, ownUnit, up)
  local units = floor(ticks / ownUnit)
  local part = ticks - units * ownUnit
  if part > 0 and unit ~= ownUnit then
    part = max(0, min(unit, up * ceil(up * part / ownUnit * unit) + up))
  end
  return min(most, units * unit + part)
end

local function save(at, used, generation, returned, ownRate, ownUnit, serial, marks)
  local value = pack(layout, at, used, generation, returned, ownRate, ownUnit)
  if serial > 0 then
    value = value .. pack('<d', serial) .. marks
  end
  set(value, at + ceil(used / ownRate))
end

local function run()
  local at, used, generation, returned, serial, marks = now, 0, stamp, 0, 0, ''
  local wanted, changed = more.wanted, false

  local state = get()
  if state then
    local ownRate, ownUnit
    at, used, generation, returned, ownRate, ownUnit = unpack(layout, state)
    if now > at then -- a clock that was set back refills nothing until it has caught up
      used, at = max(0, used - (now - at) * ownRate), now
    end
    if #state > 48 then
      serial, marks = unpack('<d', state, 49), lowerMarks(state:sub(57), used)
    end
    for i = 1, #more.refunds do
      local back
      back, marks = refund(more.refunds[i], at, used, generation, returned, ownRate, ownUnit, marks)
      used, returned, changed = used - back, returned + ceil(back / ownUnit), changed or back > 0
    end

    -- A key drains at the rate of its last spending call, admitted or not. Any other call only
    -- sees it at the Op's rate.
    if ownUnit ~= unit or ownRate ~= tickRate then
      if verb ~= PEEK and cost + more.charge > 0 then
        marks = mapMarks(marks, function(_, low) return convert(low, ownUnit, -1) end)
        generation, returned, changed = max(stamp, generation + 1), 0, true
      else
        if changed then
          save(at, used, generation, returned, ownRate, ownUnit, serial, marks)
        end
        wanted, changed = 0, false
      end
      used = convert(used, ownUnit, 1)
    end
  end
  if more.charge > 0 then
    used, changed = min(most, used + more.charge * unit), true
  end

  -- The call's turn comes when the usage has fallen to `turn`.
  local turn = queues and 0 or (capacity - cost) * unit
  local delay = cost > 0 and used > turn and at - now + ceil((used - turn) / tickRate) or 0
  local taken, lease = admit(ceil(used / unit), wanted)
  local wait
  if delay > 0 and (verb == TAKE_NOW or verb == BOOK) then
    admitted = verb == BOOK and delay <= more.patience and used + cost * unit <= most
    taken, wait = admitted and cost or 0, not admitted and delay
    if admitted then
      -- The cost is counted now and spent at its turn. Refunds must go by the usage without it.
      marks, generation, returned = lowerMarks(marks, turn), max(stamp, generation + 1), 0
    end
  end

  used = used + taken * unit
  if taken > 0 and (lease > 0 or more.reserves) then
    serial = max(stamp, serial + 1)
    marks = addMark(marks, serial, used)
  end
  if changed or taken > 0 then
    save(at, used, generation, returned, tickRate, unit, serial, marks)
  end

  local units, reset = ceil(used / unit), 0
  if used > 0 then
    wait = wait or at - now + ceil((used - awaited(units) * unit) / tickRate)
    reset = at - now + ceil(used / tickRate)
  end
  return units, lease, wait or 0, reset, admitted and delay or 0, generation, at, used, returned, serial
end
