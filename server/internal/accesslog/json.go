package accesslog

import (
	"cmp"
	"math"
	"net/textproto"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/server/internal/address"
)

// fields are the members of a line of JSON that need more work. Caddy's names
// and Traefik's do not overlap, so one pass reads either.
type fields struct {
	peer string
	// Caddy's
	end, seconds string
	// Traefik's. Its client is the peer, or an X-Forwarded-For that it trusts.
	start, nanoseconds, client string
}

func (p *parser) parseJSON(line string, e *Entry) error {
	var f fields
	s, first := scanner{rest: line}, len(p.headers)
	s.object(func(name string) {
		switch name {
		case "ts":
			f.end = s.text()
		case "duration":
			f.seconds = s.text()
		case "request":
			s.object(func(name string) { p.caddyRequest(&s, name, &f, e) })
		case "StartUTC", "StartLocal":
			f.start = s.text()
		case "Duration":
			f.nanoseconds = s.text()
		case "ClientAddr":
			f.peer = s.text()
		case "ClientHost":
			f.client = s.text()
		case "RequestMethod":
			e.Method = s.text()
		case "RequestHost":
			e.Host = s.text()
		case "RequestPath":
			e.Target = s.text()
		case "bytes_read", "RequestContentSize":
			size := s.text()
			e.HasBody = size != "" && size != "0"
		default:
			if name, ok := strings.CutPrefix(name, "request_"); ok {
				p.addHeader(textproto.CanonicalMIMEHeaderKey(name), s.text())
			} else {
				s.skip()
			}
		}
	})
	switch e.headers = p.headers[first:]; {
	case s.broken || s.rest != "":
		return errJSON
	case e.Method == "" && e.Target == "":
		return errNoEntry
	case !e.setPeer(cmp.Or(f.peer, f.client)):
		return errPeer
	}
	if addr, _ := address.Parse(f.client); addr != e.Peer && e.First(ForwardedFor) == "" {
		p.addHeader(ForwardedFor, f.client)
	}
	if size := e.First("Content-Length"); size != "" && size != "0" {
		e.HasBody = true
	}
	if f.start != "" {
		nanoseconds, err := strconv.ParseInt(f.nanoseconds, 10, 64)
		e.Start, e.Duration, e.Timed = parseTime(f.start, time.RFC3339), time.Duration(nanoseconds), err == nil
		return nil
	}
	// The end is a float64, whose last digits are noise.
	e.Duration, e.Timed = caddyDuration(f.seconds)
	e.Start = int64((time.Duration(caddyTime(f.end)) - e.Duration).Round(time.Microsecond))
	return nil
}

func (p *parser) caddyRequest(s *scanner, name string, f *fields, e *Entry) {
	switch name {
	case "remote_ip", "remote_addr":
		f.peer = s.text()
	case "method":
		e.Method = s.text()
	case "host":
		e.Host = s.text()
	case "uri":
		e.Target = s.text()
	case "headers":
		s.object(func(name string) {
			name = textproto.CanonicalMIMEHeaderKey(name)
			s.items('[', ']', func() { p.addHeader(name, s.text()) })
		})
	default:
		s.skip()
	}
}

// caddyTime reads those of Caddy's time formats that have a zone. It returns 0 for any other.
func caddyTime(text string) int64 {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return parseTime(text, time.RFC3339, "2006-01-02T15:04:05Z0700", commonLayout)
	}
	// Since 1971, a count of seconds, of milliseconds and of nanoseconds have had no size in common.
	for _, perSecond := range [...]float64{1, 1e3, 1e9} {
		if seconds := number / perSecond; seconds > 0 && seconds < lastSecond {
			whole, part := math.Modf(seconds)
			return int64(whole)*1e9 + int64(part*1e9)
		}
	}
	return 0
}

// caddyDuration reads seconds, or text such as 1.5ms.
func caddyDuration(text string) (d time.Duration, ok bool) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && math.Abs(seconds) < lastSecond {
		return time.Duration(math.Round(seconds * 1e9)), true
	}
	d, err := time.ParseDuration(text)
	return d, err == nil
}
