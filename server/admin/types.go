// Package admin is a client for the daemon's admin listener, and the shapes of
// its JSON answers. Keys in them are in display form: printable, and masked
// where they could be secrets.
package admin

// Limit is a limit's settings and its totals since the daemon started.
type Limit struct {
	Limit     string `json:"limit"`
	Algorithm string `json:"algorithm"`
	Terms     string `json:"terms"` // such as "100/min", "4 at once" or "unlimited"
	Rate      int64  `json:"rate"`
	PeriodMs  int64  `json:"periodMs"`
	Capacity  int64  `json:"capacity"`
	Shared    bool   `json:"shared"`
	Keys      int64  `json:"keys"`
	Banned    int    `json:"banned"`
	Allowed   int64  `json:"allowed"`
	Denied    int64  `json:"denied"`
	Shadowed  int64  `json:"shadowed"`
}

// EveryLimit is the Limit in the row of an address, a range or a client that is banned from everything.
const EveryLimit = "*"

// KeyStatus is where one key stands under one limit.
type KeyStatus struct {
	Limit        string `json:"limit"`
	Key          string `json:"key"`
	Terms        string `json:"terms"` // the rate that the file gives the key
	Used         int64  `json:"used"`  // debt included
	Capacity     int64  `json:"capacity"`
	Remaining    int64  `json:"remaining"`
	RetryAfterMs int64  `json:"retryAfterMs"`
	ResetAfterMs int64  `json:"resetAfterMs"`
	BannedForMs  int64  `json:"bannedForMs"`
	// Forever is set for a ban that never ends. Reason is known to the daemons that were given the ban.
	Forever bool   `json:"forever,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Cleared int64  `json:"cleared,omitempty"` // what the key had used before a reset
	// Degraded is set if Redis is away, so that the usage is only what this node knows.
	Degraded bool `json:"degraded,omitempty"`
	// ID and Ban come with a [Client.Salt]. Ban is the Key under which other nodes list a ban of this key.
	ID  string `json:"id,omitempty"`
	Ban string `json:"ban,omitempty"`
}

// Denials is how often a limit has lately denied a key.
type Denials struct {
	Limit  string `json:"limit"`
	Key    string `json:"key"`
	Denied int64  `json:"denied"`
	ID     string `json:"id,omitempty"` // see [Client.Salt]
}
