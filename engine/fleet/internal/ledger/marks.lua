
-- A bucket's marks bound its refunds. A mark is the serial of a grant and its `low`, the lowest
-- that the usage has been since, in ticks. Both rise from mark to mark. A grant is covered by the
-- last mark up to its own serial, so dropping a mark can only lessen a refund.
local markSize, maxMarks = 16, 32

-- lowerMarks records that the usage has fallen to a level.
local function lowerMarks(marks, level)
  local size, first = #marks, nil
  while size > 0 do
    local serial, low = unpack('<dd', marks, size - markSize + 1)
    if low < level then
      break
    end
    size, first = size - markSize, serial
  end
  if not first then
    return marks
  end
  return level > 0 and marks:sub(1, size) .. pack('<dd', first, level) or ''
end

-- mapMarks gives each mark the low that f returns for it, and drops those that no longer rise.
local function mapMarks(marks, f)
  local kept, last = {}, 0
  for i = 1, #marks, markSize do
    local serial, low = unpack('<dd', marks, i)
    low = f(serial, low)
    if low > last then
      kept[#kept + 1], last = pack('<dd', serial, low), low
    end
  end
  return table.concat(kept)
end

local function lowestSince(marks, grantSerial)
  for i = #marks - markSize + 1, 1, -markSize do
    local serial, low = unpack('<dd', marks, i)
    if serial <= grantSerial then
      return low
    end
  end
  return 0
end

-- addMark makes room by dropping the mark that rises by the least factor: it is the low marks
-- that decide refunds.
local function addMark(marks, serial, low)
  if #marks >= maxMarks * markSize then
    local dropped, least, last = 0, math.huge, 0
    for i = 1, #marks, markSize do
      local own = unpack('<d', marks, i + 8)
      if own / last < least then
        dropped, least = i, own / last
      end
      last = own
    end
    marks = marks:sub(1, dropped - 1) .. marks:sub(dropped + markSize)
  end
  return marks .. pack('<dd', serial, low)
end
