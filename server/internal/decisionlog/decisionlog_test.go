package decisionlog

import (
	"bufio"
	"log/slog"
	"os"
	"testing"

	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/record"
)

func TestAReaderThatStallsCostsOnlyLinesWhichAreCounted(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = w
	log, err := Open(Stdout, slog.New(slog.DiscardHandler), func(e *record.Entry) admin.RecordEntry { return admin.RecordEntry{Count: e.Count} })
	if err != nil {
		t.Fatal(err)
	}
	const entries = 2 * maxQueued
	for range entries {
		log.Add(&record.Entry{Count: 3}) // nobody is reading yet
	}
	go func() {
		log.Close()
		<-log.done
		w.Close()
	}()
	var lines int64
	for in := bufio.NewScanner(r); in.Scan(); {
		lines++
	}
	if log.Dropped() == 0 || 3*lines+log.Dropped() != 3*entries {
		t.Errorf("of %d denials, %d were written and %d dropped", 3*entries, 3*lines, log.Dropped())
	}
}
