package route

import "github.com/weir/weir/internal/view"

// The classes of byte in a path. Every router takes an ordinary one as it stands, and a capital so but for its case.
const (
	ordinary = 1
	capital  = 'a' - 'A' // the bit that lowers it
)

var classes = func() (table [256]uint8) {
	for _, c := range "abcdefghijklmnopqrstuvwxyz0123456789-._~!$&'()*+,=:@" {
		table[c] = ordinary
	}
	for c := 'A'; c <= 'Z'; c++ {
		table[c] = capital
	}
	return table
}()

// setSimple reads a path that leaves no choice open and needs no decoding, and reports
// whether this is one. It cuts the first segments on the way.
func (p *Path) setSimple(target string) bool {
	bounds, i := p.segments.bounds[:0], 0
	var seen uint8
	for i < len(target) && target[i] == '/' {
		i++
		start := i
		if i < len(target) && (target[i] == '/' || target[i] == '.') {
			return false
		}
		for ; i < len(target) && classes[target[i]] != 0; i++ {
			seen |= classes[target[i]]
		}
		if len(bounds) < cutAhead {
			bounds = append(bounds, span{start, i})
		}
	}
	if p.segments.bounds = bounds; i < len(target) && target[i] != '?' || i == 0 {
		return false
	}
	if p.raw, p.only = target[:i], target[:i]; seen&capital != 0 {
		p.buf = append(p.buf[:0], p.raw...)
		for i, c := range p.buf {
			p.buf[i] = c | classes[c]&capital
		}
		p.only = view.String(p.buf)
	}
	p.segments.form = p.only
	return true
}
