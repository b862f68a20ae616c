package wire

// Set adds one parameter that needs no decoding, as a protocol other than HTTP gives it.
func (p *Params) Set(name, value string, allowed Field) error {
	f, err := p.mark(name, allowed)
	if err != nil {
		return err
	}
	return p.set(f, value)
}
