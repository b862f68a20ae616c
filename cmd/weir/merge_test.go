package main

import (
	"slices"
	"testing"

	"github.com/weir/weir/server/admin"
)

func TestMergeKeysPrefersTheDaemonThatKnowsMost(t *testing.T) {
	got := mergeKeys([]admin.KeyStatus{
		{Limit: "a", Key: "ban=01", BannedForMs: 9},
		{Limit: "a", Key: "masked here", ID: "1", Ban: "ban=01", Used: 8, Degraded: true, BannedForMs: 10},
		{Limit: "a", Key: "masked there", ID: "1", Ban: "ban=01", Used: 5},
		{Limit: "a", Key: "masked elsewhere", ID: "1", Ban: "ban=01", Used: 4},
		{Limit: "b", Key: "masked here", ID: "1"},
		{Limit: "a", Key: "ban=02", BannedForMs: 3},
		{Limit: "a", Key: "ban=02", BannedForMs: 4},
	})
	want := []admin.KeyStatus{
		{Limit: "a", Key: "masked there", Used: 5, BannedForMs: 10}, {Limit: "b", Key: "masked here"}, {Limit: "a", Key: "ban=02", BannedForMs: 4},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestMergeLimitsShowsDaemonsThatDisagree(t *testing.T) {
	got := mergeLimits([]admin.Limit{{Limit: "a", Rate: 5, Denied: 1}, {Limit: "a", Rate: 6, Denied: 2}, {Limit: "a", Rate: 5, Denied: 4}})
	if want := []admin.Limit{{Limit: "a", Rate: 5, Denied: 5}, {Limit: "a", Rate: 6, Denied: 2}}; !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}
