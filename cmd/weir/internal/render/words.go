// Package render shows a replay's report to people: as text, and as a page.
package render

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/server/replay"
)

// assumption holds for every report, so it is not among the Notes.
const assumption = "Each request cost what its rule says: a log shows no cost that a handler sets or settles, nor how a denied client would retry."

func counted(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// percent never rounds some to none, or most to all.
func percent(part, whole int64) string {
	switch share := 100 * float64(part) / float64(max(whole, 1)); {
	case part == 0 || part == whole:
		return fmt.Sprintf("%.0f%%", share)
	case share < 0.01:
		return "<0.01%"
	case share > 99.9:
		return ">99.9%"
	case share < 1:
		return fmt.Sprintf("%.2f%%", share)
	default:
		return fmt.Sprintf("%.1f%%", share)
	}
}

// title names a limit, and which of its traffic is meant.
func title(l replay.Limit) string {
	var parts []string
	if l.Tier != "" {
		parts = append(parts, "tier "+l.Tier)
	}
	if l.Client != "" {
		parts = append(parts, "client "+l.Client)
	}
	if l.Shadow {
		parts = append(parts, "shadow")
	}
	if parts == nil {
		return l.Limit
	}
	return l.Limit + " (" + strings.Join(parts, ", ") + ")"
}

func rate(text string, burst int64) string {
	if burst == 0 {
		return text
	}
	return fmt.Sprint(text, " burst ", burst)
}

// peak writes the rate that a key needed.
func peak(l replay.Limit, k replay.Key) string {
	if k.Peak == 0 {
		return "over the burst"
	}
	return fmt.Sprint(k.Peak, unit(l))
}

// unit returns what follows the count in a limit's rates, such as "/min".
func unit(l replay.Limit) string {
	for _, s := range l.Suggested {
		if s.Count > 0 {
			return strings.TrimPrefix(s.Rate, fmt.Sprint(s.Count))
		}
	}
	return ""
}

// span writes a stretch of time, with no date twice.
func span(from, to time.Time) string {
	switch start := from.Format(time.DateTime); {
	case from.IsZero():
		return "-"
	case from.Unix() == to.Unix():
		return start
	case from.Format(time.DateOnly) == to.Format(time.DateOnly):
		return start + " to " + to.Format(time.TimeOnly)
	default:
		return start + " to " + to.Format(time.DateTime)
	}
}

// mistakes returns the first few unreadable lines of all the logs.
func mistakes(r *replay.Report) (lines []string) {
	const most = 5
	for _, log := range r.Logs {
		for _, m := range log.Mistakes {
			lines = append(lines, fmt.Sprintf("%s:%d: %s: %s", log.Name, m.Line, m.Cause, m.Text))
		}
	}
	return lines[:min(len(lines), most)]
}
