package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/weir/weir/server/admin"
)

// table says how to show one kind of row to a person. Tabs separate columns.
type table[Row any] struct {
	heading, ifEmpty string
	line             func(Row) string
}

func (t table[Row]) print(w io.Writer, rows []Row, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(rows)
	}
	if len(rows) == 0 {
		_, err := fmt.Fprintln(w, t.ifEmpty)
		return err
	}
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, t.heading)
	for _, row := range rows {
		fmt.Fprintln(out, t.line(row))
	}
	return out.Flush()
}

var limitTable = table[admin.Limit]{
	"LIMIT\tRATE\tALGORITHM\tCAPACITY\tKEYS\tBANNED\tALLOWED\tDENIED\tSHADOWED", "There are no limits.",
	func(l admin.Limit) string {
		keys, capacity := fmt.Sprint(l.Keys), fmt.Sprint(l.Capacity)
		if l.Terms == "unlimited" || l.Capacity == 0 {
			capacity = "-"
		}
		if l.Shared {
			keys = "shared"
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%d\t%d\t%d\t%d",
			l.Limit, l.Terms, l.Algorithm, capacity, keys, l.Banned, l.Allowed, l.Denied, l.Shadowed)
	},
}

var denialTable = table[admin.Denials]{
	"DENIED\tLIMIT\tKEY", "No key has been denied lately.",
	func(d admin.Denials) string { return fmt.Sprintf("%d\t%s\t%s", d.Denied, d.Limit, d.Key) },
}

var spendingTable = table[admin.Spending]{
	"SPENT\tLIMIT\tKEY", "No key has spent anything lately.",
	func(s admin.Spending) string { return fmt.Sprintf("%d\t%s\t%s", s.Spent, s.Limit, s.Key) },
}

func remaining(k admin.KeyStatus) string {
	if k.Capacity == 0 { // the rate is unlimited
		return "-"
	}
	return fmt.Sprintf("%d of %d", k.Remaining, k.Capacity)
}

func keyTable(ifEmpty string) table[admin.KeyStatus] {
	return table[admin.KeyStatus]{"LIMIT\tKEY\tREMAINING\tRETRY IN\tRESTED IN\tBANNED FOR\tUSED\tRATE", ifEmpty, func(k admin.KeyStatus) string {
		if k.Degraded {
			k.Terms += " (Redis is away: this is one node's view)"
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\t%d\t%s",
			k.Limit, k.Key, remaining(k), shortTime(k.RetryAfterMs), shortTime(k.ResetAfterMs), shortTime(k.BannedForMs), k.Used, k.Terms)
	}}
}

func banTable(ifEmpty string) table[admin.KeyStatus] {
	return table[admin.KeyStatus]{"LIMIT\tKEY\tBANNED FOR\tREASON", ifEmpty, func(k admin.KeyStatus) string {
		return strings.Join([]string{k.Limit, k.Key, shortTime(k.BannedForMs), cmp.Or(k.Reason, "-")}, "\t")
	}}
}

var resetTable = table[admin.KeyStatus]{
	"LIMIT\tKEY\tCLEARED\tREMAINING\tBANNED FOR", "That key had used nothing.",
	func(k admin.KeyStatus) string {
		return fmt.Sprintf("%s\t%s\t%d\t%s\t%s", k.Limit, k.Key, k.Cleared, remaining(k), shortTime(k.BannedForMs))
	},
}

// shortTime writes milliseconds in one unit where they allow it.
func shortTime(ms int64) string {
	d := time.Duration(ms) * time.Millisecond
	if d > time.Minute {
		d = d.Round(time.Second)
	}
	switch {
	case d == 0:
		return "-"
	case d > 20*365*24*time.Hour:
		return "forever"
	case d == 24*time.Hour:
		return "1day"
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dmin", d/time.Minute)
	}
	return d.String()
}
