package main

import (
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/engine"
)

func TestTheManualHasTheseFigures(t *testing.T) {
	page, err := os.ReadFile("../../../docs/algorithms.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range engine.Algorithms() {
		went, err := replay(a)
		if err != nil {
			t.Fatal(err)
		}
		if row := tableRow(a, went); !strings.Contains(string(page), row) {
			t.Errorf("the page lacks the row %s", row)
		}
	}
}
