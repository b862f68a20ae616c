
-- A sliding counter over windows of `unit` microseconds. The value is the end of the current window,
-- its count, the previous one's, and a `generation` for when the key was made.
local layout, most = '<dddd', 2 ^ 28 - 1

-- mulDiv returns a * b / c rounded down, and the remainder, for a below 2^30 and b and c below 2^45.
-- A product that is too long for a double is divided six bits of a at a time.
local function mulDiv(a, b, c)
  local quotient, rest = 0, 0
  local place = a * b < 2 ^ 52 and 1 or 2 ^ 24
  while place >= 1 do
    local digit = floor(a / place)
    local part = rest * 64 + digit * b
    rest = math.fmod(part, c)
    a, quotient, place = a - digit * place, quotient * 64 + (part - rest) / c, place / 64
  end
  return quotient, rest
end

local function run()
  local period, changed = unit, more.charge > 0
  local ends, current, previous, generation = now - now % period + period, 0, 0, stamp
  local state = get()
  if state then
    local ownEnds, ownCurrent, ownPrevious, ownGeneration = unpack(layout, state)
    if ownEnds >= ends then -- later only if the clock was set back
      ends, current, previous, generation = ownEnds, ownCurrent, ownPrevious, ownGeneration
    elseif ownEnds == ends - period then
      previous, generation = ownCurrent, ownGeneration
    end
  end

  for i = 1, #more.refunds do
    local grant = more.refunds[i]
    if grant.generation == generation and grant.at == ends then
      current, changed = max(0, current - grant.units), true
    elseif grant.generation == generation and grant.at == ends - period then
      previous, changed = max(0, previous - grant.units), true
    end
  end
  current = min(most, current + more.charge)

  local left = ends - now
  local carried, part = mulDiv(previous, min(left, period), period)
  carried = carried + min(part, 1)
  local taken, lease = admit(carried + current, tapered(left))
  current = current + taken
  if changed or taken > 0 then
    set(pack(layout, ends, current, previous, generation), ends + period)
  end

  -- A window's count weighs less and less during the window after it. The count to wait for is the
  -- previous window's, unless the current one's alone is too much.
  local used, wait, reset = carried + current, 0, 0
  local goal = awaited(used)
  if current > goal then
    wait = left + period - mulDiv(goal, period, current)
  elseif used > goal then
    wait = left - mulDiv(goal - current, period, previous)
  end
  if used > 0 then
    reset = current > 0 and left + period or left
  end
  return used, lease, wait, reset, left, generation, ends, 0, 0, 0
end
