package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir/weir/server/admin"
)

// mergeBy folds the rows of one identity into the first of them.
func mergeBy[Row any, ID comparable](rows []Row, identity func(Row) ID, fold func(into *Row, row Row)) (merged []Row) {
	index := map[ID]int{}
	for _, row := range rows {
		if i, seen := index[identity(row)]; seen {
			fold(&merged[i], row)
		} else {
			index[identity(row)], merged = len(merged), append(merged, row)
		}
	}
	return merged
}

// mergeLimits adds up each limit's totals. Daemons that disagree on its settings keep a row each.
func mergeLimits(rows []admin.Limit) []admin.Limit {
	settings := func(l admin.Limit) admin.Limit {
		l.Keys, l.Banned, l.Allowed, l.Denied, l.Shadowed = 0, 0, 0, 0, 0
		return l
	}
	return mergeBy(rows, settings, func(sum *admin.Limit, l admin.Limit) {
		sum.Keys += l.Keys
		sum.Allowed += l.Allowed
		sum.Denied += l.Denied
		sum.Shadowed += l.Shadowed
		sum.Banned = max(sum.Banned, l.Banned) // a fleet's bans are on every node
	})
}

type limitAndKey struct{ limit, key string }

// mergeDenials adds up each key's denials, and puts the most denied first.
func mergeDenials(rows []admin.Denials) []admin.Denials {
	rows = mergeBy(rows,
		func(d admin.Denials) limitAndKey { return limitAndKey{d.Limit, cmp.Or(d.ID, d.Key)} },
		func(sum *admin.Denials, d admin.Denials) { sum.Denied += d.Denied })
	slices.SortStableFunc(rows, func(a, b admin.Denials) int { return cmp.Compare(b.Denied, a.Denied) })
	for i := range rows {
		rows[i].ID = "" // it means nothing without the salt
	}
	return rows
}

// mergeSpending is mergeDenials for what keys have spent.
func mergeSpending(rows []admin.Spending) []admin.Spending {
	rows = mergeBy(rows,
		func(s admin.Spending) limitAndKey { return limitAndKey{s.Limit, cmp.Or(s.ID, s.Key)} },
		func(sum *admin.Spending, s admin.Spending) { sum.Spent += s.Spent })
	slices.SortStableFunc(rows, func(a, b admin.Spending) int { return cmp.Compare(b.Spent, a.Spent) })
	for i := range rows {
		rows[i].ID = ""
	}
	return rows
}

// mergeKeys shows each key where it has used most, with its longest ban. A daemon that has Redis
// comes before one that has not, and one that knows a banned key before those that have its hash.
func mergeKeys(rows []admin.KeyStatus) []admin.KeyStatus {
	named := map[string]bool{}
	for _, k := range rows {
		named[k.Ban] = true
	}
	rows = mergeBy(slices.DeleteFunc(rows, func(k admin.KeyStatus) bool { return named[k.Key] }),
		func(k admin.KeyStatus) limitAndKey { return limitAndKey{k.Limit, cmp.Or(k.ID, k.Key)} },
		func(shown *admin.KeyStatus, k admin.KeyStatus) {
			banned, cleared, reason := max(shown.BannedForMs, k.BannedForMs), shown.Cleared+k.Cleared, cmp.Or(shown.Reason, k.Reason)
			if strings.HasPrefix(shown.Key, "client-hash=") || shown.Degraded && !k.Degraded || shown.Degraded == k.Degraded && k.Used > shown.Used {
				*shown = k
			}
			shown.BannedForMs, shown.Cleared, shown.Reason = banned, cleared, reason
		})
	for i := range rows {
		rows[i].ID, rows[i].Ban = "", ""
	}
	return rows
}
