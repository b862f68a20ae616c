package engine

import (
	"math/bits"
	"testing"
	"unsafe"
)

func TestWhatADecisionReadsOfATableIsOneCacheLine(t *testing.T) {
	if bits.UintSize < 64 {
		t.Skip("the padding is for 64 bits")
	}
	var tbl table
	if end := unsafe.Offsetof(tbl.Meta) + unsafe.Offsetof(tbl.Meta.cells); end != 64 || unsafe.Sizeof(tbl) != 5*64 {
		t.Fatalf("it ends at byte %d of %d", end, unsafe.Sizeof(tbl))
	}
}
