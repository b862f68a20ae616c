package resp

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/service"
	"github.com/weir/weir/server/rules"
)

func TestThrottleAnswersAsRedisCell(t *testing.T) {
	r := serve(t, setup{})
	c := r.dial()
	c.script(`
		CL.THROTTLE a 15 30 60   => [0 16 15 -1 2]
		cl.throttle b 4 1 1 6    => [1 5 5 -1 0]
		Cl.Throttle b 4 1 1      => [0 5 4 -1 1]
		CL.THROTTLE b 4 1 1      => [0 5 3 -1 2]
		CL.THROTTLE b 4 1 1 4    => [1 5 3 1 2]
		CL.THROTTLE b +4 1 01 3  => [0 5 0 -1 5]
		CL.THROTTLE b 4 1 1      => [1 5 0 1 5]
		CL.THROTTLE b 4 1 1 0    => [0 5 0 -1 5]`)
	r.clock.Advance(time.Second - time.Millisecond)
	c.script(`CL.THROTTLE b 4 1 1 => [1 5 0 1 5]`)
	r.clock.Advance(1)
	c.script(`CL.THROTTLE b 4 1 1 => [1 5 0 0 4]`)
	for _, key := range []string{"", "\xff\x02\r\n", strings.Repeat("k", service.MaxKey)} {
		c.send(strings.Repeat(encode("CL.THROTTLE", key, "0", "1", "9"), 2))
		c.expect(key, "[0 1 0 -1 9]")
		c.expect(key, "[1 1 0 9 9]")
	}
}

func TestThrottleRefusesAndChargesNothing(t *testing.T) {
	serve(t, setup{}).dial().script(`
		CL.THROTTLE k 4 1 1                      => [0 5 4 -1 1]
		CL.THROTTLE k 4 1                        => -Cell error: Usage: ...
		CL.THROTTLE k 4 1 1 1 1                  => -Cell error: Usage: ...
		CL.THROTTLE k 4 1.5 1                    => -Cell error: Couldn't parse as integer: 1.5
		CL.THROTTLE k 4 1 1 9223372036854775808  => -Cell error: Couldn't parse as integer: 9223372036854775808
		CL.THROTTLE k 4 0 1                      => -Cell error: Zero rates are not supported
		CL.THROTTLE k 4 1 0                      => -Cell error: Zero rates are not supported
		CL.THROTTLE k 0 0 0                      => -Cell error: Zero rates are not supported
		CL.THROTTLE k 4 1000000001 1             => -Cell error: Zero rates are not supported
		CL.THROTTLE k 4 1 1 -1                   => -Cell error: max_burst, count, period and quantity cannot be negative
		CL.THROTTLE k -1 1 1                     => -Cell error: max_burst, count, period and quantity cannot be negative
		CL.THROTTLE k 4 -1 -1                    => -Cell error: max_burst, count, period and quantity cannot be negative
		CL.THROTTLE k 9223372036854775807 1 1    => -Cell error: max_burst must be below ...
		CL.THROTTLE k 73 1 31536000              => -Cell error: max_burst must be below ...
		CL.THROTTLE k 4 1 31622401               => -Cell error: the period can be at most ...
		CL.THROTTLE k 4 1 9223372036854775807    => -Cell error: the period can be at most ...
		CL.THROTTLE ` + strings.Repeat("k", 1025) + ` 4 1 1 => -Cell error: key is 1025 bytes long; the most is 1024
		CL.THROTTLE k 4 1 1 9223372036854775807  => [1 5 4 -1 1]
		CL.THROTTLE k 4 1 1                      => [0 5 3 -1 2]`)
}

// cell is the generic cell rate algorithm on one timestamp, in numbers that cannot overflow.
type cell struct {
	capacity, interval int64
	fullIn             big.Int // the timestamp, less the time
}

func (m *cell) advance(d time.Duration) {
	if m.fullIn.Sub(&m.fullIn, big.NewInt(int64(d))).Sign() < 0 {
		m.fullIn.SetInt64(0)
	}
}

func (m *cell) throttle(quantity int64) string {
	times := func(units int64) *big.Int { return new(big.Int).Mul(big.NewInt(units), big.NewInt(m.interval)) }
	seconds := func(nanos *big.Int) int64 {
		whole := nanos.Int64() / 1e9
		if nanos.Int64()%1e9 >= 1e6 {
			whole++
		}
		return whole
	}
	candidate := new(big.Int).Add(&m.fullIn, times(quantity))
	limited, retry := 1, int64(-1)
	if excess := new(big.Int).Sub(candidate, times(m.capacity)); excess.Sign() <= 0 {
		limited = 0
		m.fullIn.Set(candidate)
	} else if quantity <= m.capacity {
		retry = seconds(excess)
	}
	left := new(big.Int).Sub(times(m.capacity), &m.fullIn).Int64() / m.interval
	return fmt.Sprintf("[%d %d %d %d %d]", limited, m.capacity, left, retry, seconds(&m.fullIn))
}

func TestThrottleAgreesWithAModel(t *testing.T) {
	r, random := serve(t, setup{}), rand.New(rand.NewPCG(16, 1))
	c := r.dial()
	// anySize is as likely to have few digits as many.
	anySize := func(most float64) int64 { return int64(math.Pow(most, random.Float64())) }
	var compared, limited int
	for key := range 400 {
		burst, count, period := anySize(1e13)-1, anySize(1e13), anySize(1e10)
		if key%2 == 0 {
			burst, count, period = anySize(1000)-1, anySize(1000), anySize(86400)
		}
		command := fmt.Sprintf("CL.THROTTLE k%d %d %d %d ", key, burst, count, period)
		interval := new(big.Int).Mul(big.NewInt(period), big.NewInt(1e9))
		tooLong := !interval.IsInt64()
		m := cell{capacity: burst + 1, interval: interval.Div(interval, big.NewInt(count)).Int64()}
		if tooLong || m.interval == 0 || m.interval > int64(366*24*time.Hour) || burst >= 1e12 || float64(m.capacity)*float64(m.interval) > 1<<61 {
			c.script(command + "=> -Cell error: ...")
			continue
		}
		for range 12 {
			quantity := []int64{0, 1, 1, anySize(float64(m.capacity)), m.capacity/2 + 1, m.capacity, m.capacity + 1}[random.IntN(7)]
			want := m.throttle(quantity)
			c.script(fmt.Sprint(command, quantity, "=>", want))
			if compared++; want[1] == '1' {
				limited++
			}
			// These fall on each side of the instant at which a unit comes back.
			next := m.fullIn.Int64() % m.interval
			step := min(time.Duration([]int64{0, next, max(next-1, 0), anySize(3 * float64(m.interval))}[random.IntN(4)]), 10*time.Second)
			r.clock.Advance(step)
			m.advance(step)
		}
	}
	if compared < 3000 || limited < compared/4 {
		t.Errorf("only %d answers were compared, of which %d were denials", compared, limited)
	}
}

func TestAnotherRateKeepsTheUnitsUsed(t *testing.T) {
	serve(t, setup{}).dial().script(`
		CL.THROTTLE k 9 1 1 4   => [0 10 6 -1 4]
		CL.THROTTLE k 9 1 10    => [0 10 5 -1 50]
		CL.THROTTLE k 2 1 10    => [1 3 0 30 50]`)
}

func TestEachDatabaseHasItsKeys(t *testing.T) {
	serve(t, setup{}).dial().script(`
		CL.THROTTLE k 4 1 1 2   => [0 5 3 -1 2]
		SELECT 3                => OK
		CL.THROTTLE k 4 1 1     => [0 5 4 -1 1]
		CL.THROTTLE j 4 1 1     => [0 5 4 -1 1]
		CL.THROTTLE k 4 1 1 3   => [0 5 1 -1 4]
		SELECT -1               => -ERR DB index is out of range...
		SELECT 0                => OK
		CL.THROTTLE k 4 1 1     => [0 5 2 -1 3]`)
}

func TestTheRulesMayDefineTheLimit(t *testing.T) {
	r := serve(t, setup{moreLimits: "  cl.throttle: {rate: unlimited, ban: 1h}"})
	c := r.dial()
	c.script(`
		CL.THROTTLE k 0 1 1 2  => [1 1 1 -1 0]
		CL.THROTTLE k 0 1 1    => [0 1 0 -1 1]
		CL.THROTTLE k 0 1 1    => [1 1 0 3600 3600]
		CL.THROTTLE k 99 1 1   => [1 100 0 3600 3600]`)
	for limit, want := range map[string]string{"cl.throttle: {rate: 5/day}": "must be a token-bucket", "CL.THROTTLE: {rate: 5/s}": "write cl.throttle"} {
		err := r.svc.Set.Reload(must(rules.Parse("weir.yaml", []byte(testRules+"  "+limit))))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "weir.yaml:10") {
			t.Errorf("%s: got %v, want %q and the line", limit, err, want)
		}
	}
	// A reload must reach a connection that has used the same rate before.
	if err := r.svc.Set.Reload(must(rules.Parse("weir.yaml", []byte(testRules)))); err != nil {
		t.Fatal(err)
	}
	c.script(`
		CL.THROTTLE j 99 1 1 100  => [0 100 0 -1 100]
		CL.THROTTLE j 99 1 1      => [1 100 0 1 100]
		CL.THROTTLE k 99 1 1      => [1 100 0 3600 3600]`)
}

func TestShadowModeLimitsNobody(t *testing.T) {
	r := serve(t, setup{shadow: true})
	r.dial().script(`
		CL.THROTTLE k 0 1 9           => [0 1 0 -1 9]
		CL.THROTTLE k 0 1 9           => [0 1 0 -1 9]
		WEIR.RESERVE api k COST 4     => [0 3 3 -1 0 0 shadowed]
		WEIR.SETTLE shadowed COST 1   => 1`)
	if got := r.svc.Set.Limiter(limits.ThrottleLimit).Counts(); got != (rules.Counts{Allowed: 1, Shadowed: 1}) {
		t.Errorf("counted %+v", got)
	}
}

func TestCheckKnowsTheLimit(t *testing.T) {
	for limit, want := range map[string]string{
		"cl.throttle: {rate: 5/day}":              "weir.yaml:1: limits.cl.throttle: the limit of CL.THROTTLE must be a token-bucket",
		"CL.THROTTLE: {rate: 5/s}":                "write cl.throttle",
		"cl.throttle: {ban: 1h}":                  "write rate: unlimited",
		"cl.throttle: {rate: 5/s}":                "warnings [weir.yaml:1: limits.cl.throttle: no rate in the file applies",
		"cl.throttle: {rate: unlimited, ban: 1h}": "1 limit, warnings []",
		"api: {rate: 5/s}":                        "1 limit, warnings []",
	} {
		var report *rules.Report
		config, err := rules.Parse("weir.yaml", []byte("limits: {"+limit+"}"))
		if err == nil {
			report, err = config.Check(rules.BehindProxy())
		}
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(len(report.Limits), " limit, warnings ", report.Warnings)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", limit, got, want)
		}
	}
}
