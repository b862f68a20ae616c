// Package explore checks the promises of docs/guarantees.md under schedules that
// it chooses itself. It has no API.
//
// Its tests run the real clock, shard, algorithms and engine on package sched,
// through a build overlay, so they are started by make:
//
//	make explore-short    one preemption, and a few random schedules
//	make explore          two preemptions, and many
//	make explore EXPLORE='-run Evict -v -seed 7'
//
// A failure prints its history, and the command that replays its schedule with
// the source line of each step.
//
// To add a scenario, pass one to explore, made of the actions in actions_test.go:
//
//	explore(t, scenario{before: take(a, 3), race: actions{take(a, 1), reset(a), tick(unit)}})
package explore
