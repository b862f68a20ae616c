package render

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/server/replay"
)

// worstInText is how many of a limit's keys the text has. The page and the JSON have more.
const worstInText = 3

// Text writes the report as tables.
func Text(w io.Writer, r *replay.Report) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	section := func(heading string, rows []string) {
		if len(rows) > 0 {
			fmt.Fprintf(out, "\n%s\n%s\n", heading, strings.Join(rows, "\n"))
		}
	}
	fmt.Fprintf(out, "%s, %s UTC.\n%s\n", counted(r.Requests, "request"), span(r.From, r.To), outcome(r))
	var limits, suggested, worst, blocks []string
	for _, l := range r.Limits {
		limits = append(limits, fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\t%s", title(l), rate(l.Rate, l.Burst),
			humanize.Comma(l.Requests), humanize.Comma(l.Denied), humanize.Comma(int64(l.Keys)), humanize.Comma(int64(l.KeysDenied)), humanize.Comma(l.Bans)))
		if row := title(l); l.Keys > 0 {
			for _, s := range l.Suggested {
				row += "\t" + rate(s.Rate, s.Burst)
			}
			suggested = append(suggested, row)
		}
		for _, k := range l.Worst[:min(l.KeysDenied, worstInText)] {
			worst = append(worst, fmt.Sprintf("%s\t%s\t%s of %s\t%s\t%s",
				title(l), shorten(k.Key), humanize.Comma(k.Denied), humanize.Comma(k.Requests), peak(l, k), span(k.FirstDenied, k.LastDenied)))
		}
	}
	for _, rule := range r.Rules {
		if rule.Effect == "block" {
			count := humanize.Comma(rule.Denied)
			if rule.Shadow {
				count += " in shadow"
			}
			blocks = append(blocks, count+"\t"+rule.Rule)
		}
	}
	section("LIMIT\tRATE\tREQUESTS\tDENIED\tKEYS\tKEYS DENIED\tBANS", limits)
	section("The least rates that would have spared:\nLIMIT\tEVERY KEY\t99.9% OF KEYS\t99% OF KEYS", suggested)
	section("The keys denied most:\nLIMIT\tKEY\tDENIED\tNEEDED\tWHEN", worst)
	section("BLOCKED\tRULE", blocks)
	section(counted(r.Unreadable, "line")+" could not be read:", indent(mistakes(r)))
	section("Notes:", indent(append(r.Notes[:len(r.Notes):len(r.Notes)], assumption)))
	return out.Flush()
}

func outcome(r *replay.Report) string {
	text := fmt.Sprintf("%s would have been denied (%s)", humanize.Comma(r.Denied), percent(r.Denied, r.Requests))
	for _, part := range []struct {
		n    int64
		what string
	}{{r.Blocked, "blocked"}, {r.Shadowed, "refused only in shadow"}, {r.Exempt, "exempt"}, {r.Unmatched, "under no rule"}} {
		if part.n > 0 {
			text += fmt.Sprintf(", %s %s", humanize.Comma(part.n), part.what)
		}
	}
	return text + "."
}

// shorten keeps a key with a long path from widening its whole table. A key is ASCII.
func shorten(key string) string {
	const most = 72
	if len(key) <= most {
		return key
	}
	return key[:most/2] + "..." + key[len(key)-most/2:]
}

func indent(lines []string) (indented []string) {
	for _, line := range lines {
		indented = append(indented, "  "+line)
	}
	return indented
}
