
-- A fixed window of `unit` microseconds, aligned to Unix time, or a calendar's period. The value is
-- its end, its count, and a `generation` for when that count began. A refund must match it, so none
-- counts in a later window or after a loss of data.
local layout, most = '<ddd', 2 ^ 41 - 1

-- A calendar's periods come with the Op, as the boundaries around its sender's idea of the time.
local function periodEnd()
  local bounds = more.periods
  if not bounds then
    return now - now % unit + unit
  end
  for i = 2, #bounds do
    if bounds[i - 1] <= now and now < bounds[i] then
      return bounds[i]
    end
  end
  -- A reservation that has been renewed for so long can only guess at the period of its overage.
  return verb == SETTLE and now + bounds[4] - bounds[3] or nil
end

local function run()
  local state = get()
  local ends, used, generation
  if state then
    ends, used, generation = unpack(layout, state)
  end
  -- A count lasts until its own end, though the clock be set back or the calendar changed.
  if not state or ends <= now or used == 0 then
    ends, used, generation = periodEnd(), 0, max(stamp, (generation or 0) + 1)
    if not ends then
      return
    end
  end
  local before, left = used, ends - now

  for i = 1, #more.refunds do
    if more.refunds[i].generation == generation then
      used = max(0, used - more.refunds[i].units)
    end
  end
  used = min(most, used + more.charge)
  local taken, lease = admit(used, tapered(left))
  used = used + taken
  if used ~= before then
    set(pack(layout, ends, used, generation), ends)
  end

  local reset = used > 0 and left or 0
  return used, lease, reset, reset, left, generation, 0, 0, 0, 0
end
