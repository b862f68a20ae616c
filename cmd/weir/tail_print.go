package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/server/admin"
)

type tailRow struct {
	admin.RecordEntry
	Daemon string `json:"daemon,omitempty"` // if several are asked
}

// maxColumn keeps one long path from widening every later line.
const maxColumn = 40

// tailPrinter prints rows as they come, so its columns only ever widen.
type tailPrinter struct {
	w      io.Writer
	asJSON bool
	widths []int // nil until the heading has been printed
}

func (p *tailPrinter) print(rows []tailRow) error {
	out := bufio.NewWriter(p.w)
	var lines [][]string
	for _, r := range rows {
		if p.asJSON {
			_ = json.NewEncoder(out).Encode(r) // Flush has the error
			continue
		}
		lines = append(lines, []string{
			r.Time.Local().Format("Jan 02 15:04:05"), r.Daemon, fmt.Sprint(r.Count), shortTime(r.Last.Sub(r.Time).Round(time.Second).Milliseconds()),
			r.Outcome, r.Limit, r.Terms, shortTime((r.RetryAfterMs + 999) / 1000 * 1000), r.Key,
			strings.TrimSpace(r.Client + " " + r.Address), strings.TrimSpace(r.Method + " " + r.Path), r.Rule,
		})
	}
	if p.widths == nil && len(lines) > 0 {
		heading := []string{"TIME", "DAEMON", "COUNT", "OVER", "OUTCOME", "LIMIT", "RATE", "RETRY IN", "KEY", "FROM", "REQUEST", "RULE"}
		lines, p.widths = slices.Insert(lines, 0, heading), make([]int, len(heading))
	}
	for n, cells := range lines {
		if rows[0].Daemon == "" {
			lines[n] = slices.Delete(cells, 1, 2)
		}
		for i, cell := range lines[n] {
			p.widths[i] = max(p.widths[i], min(len(cell), maxColumn))
		}
	}
	for _, cells := range lines {
		for i, cell := range cells[:len(cells)-1] {
			fmt.Fprintf(out, "%-*s  ", p.widths[i], cmp.Or(cell, "-"))
		}
		fmt.Fprintln(out, cmp.Or(cells[len(cells)-1], "-"))
	}
	return out.Flush()
}
