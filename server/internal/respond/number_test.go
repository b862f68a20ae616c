package respond

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestNumbersAreWrittenAsStrconvWritesThem(t *testing.T) {
	numbers, random := []int64{math.MinInt64, math.MaxInt64}, rand.New(rand.NewPCG(1, 2))
	for n := range int64(10_000) { // every value of each half of eight digits
		numbers = append(numbers, n, n*1e4+n, n*1e8+n, random.Int64()>>random.IntN(63))
	}
	for power := int64(1); power < 1e18; power *= 10 {
		numbers = append(numbers, power-1, power, -power)
	}
	for i, n := range numbers {
		for _, room := range []int{i % 20, 64} {
			if got, want := string(appendInt(append(make([]byte, 0, room), 'x'), n)), "x"+strconv.FormatInt(n, 10); got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
	}
}
