package replay

import "time"

// Report is what the rules would have done. Its times are in UTC, no list in it is
// nil, and whatever it has from the logs is printable ASCII with secrets masked.
type Report struct {
	Totals
	// Unreadable counts the lines that gave no request.
	Unreadable int64     `json:"unreadable"`
	From       time.Time `json:"from"`
	To         time.Time `json:"to"`
	// Timeline counts blocked requests among the denied.
	Timeline Timeline `json:"timeline"`
	Limits   []Limit  `json:"limits"`
	Rules    []Rule   `json:"rules"`
	Logs     []Source `json:"logs"`
	// Notes say where the logs cannot show what would have happened in service.
	Notes []string `json:"notes"`
}

// Totals count requests. Each is Allowed, Denied (a 429) or Blocked (a 403).
type Totals struct {
	Requests int64 `json:"requests"`
	Allowed  int64 `json:"allowed"`
	Denied   int64 `json:"denied"`
	Blocked  int64 `json:"blocked"`
	// Of the allowed: those that were exempt, that met no rule, and that a shadow rule would have refused.
	Exempt    int64 `json:"exempt"`
	Unmatched int64 `json:"unmatched"`
	Shadowed  int64 `json:"shadowed"`
}

// Timeline counts requests in steps of one length.
type Timeline struct {
	Start       time.Time `json:"start"`
	StepSeconds int64     `json:"stepSeconds"`
	Requests    []int64   `json:"requests"`
	Denied      []int64   `json:"denied"`
}

// Limit is the traffic under one of a limit's rates: its own, a Tier's or a Client's.
// That of Shadow rules, whose denials refuse nothing, stands apart.
type Limit struct {
	Limit  string `json:"limit"`
	Tier   string `json:"tier,omitempty"`
	Client string `json:"client,omitempty"`
	Shadow bool   `json:"shadow,omitempty"`
	// Rate is as people write it. Count is its figure, or 0 if it is unlimited or comes from the environment.
	Rate      string `json:"rate"`
	Count     int64  `json:"count,omitempty"`
	Burst     int64  `json:"burst,omitempty"`
	Algorithm string `json:"algorithm,omitempty"`

	Requests   int64 `json:"requests"`
	Denied     int64 `json:"denied"`
	Bans       int64 `json:"bans"`
	Keys       int   `json:"keys"`
	KeysDenied int   `json:"keysDenied"`
	// Suggested has the least rates that spare 100%, 99.9% and 99% of the keys, if there are any keys.
	Suggested []Suggestion `json:"suggested"`
	// Worst are the ten keys with the most denials, and then the highest peaks.
	Worst    []Key    `json:"worst"`
	Peaks    []Peaks  `json:"peaks"`
	Timeline Timeline `json:"timeline"`
}

// Suggestion is the least rate, with the limit's algorithm and period, that denies
// nothing to a share of its keys, whatever the other limits do.
type Suggestion struct {
	Spares float64 `json:"spares"` // in percent
	// Rate is "unlimited" if no rate is high enough. Of calls in flight, Count is the number of places.
	Rate  string `json:"rate"`
	Count int64  `json:"count"`
	// Burst is the limit's own, unless more than that came in one instant.
	Burst int64 `json:"burst,omitempty"`
	// KeysOver is how many keys it would still deny.
	KeysOver int `json:"keysOver"`
}

// Key is one key's traffic under a limit.
type Key struct {
	Key         string    `json:"key"`
	Requests    int64     `json:"requests"`
	Denied      int64     `json:"denied"`
	FirstDenied time.Time `json:"firstDenied,omitzero"`
	LastDenied  time.Time `json:"lastDenied,omitzero"`
	// Peak is the least count that would have denied it nothing, or 0 if it needed a larger burst.
	Peak   int64     `json:"peak"`
	PeakAt time.Time `json:"peakAt"`
}

// Peaks is the number of Keys whose peaks are From one count To another. Both are 0 for those that needed a larger burst.
type Peaks struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	Keys int   `json:"keys"`
}

// Rule is the traffic that met one rule.
type Rule struct {
	Rule string `json:"rule"`
	Line int    `json:"line"`
	// Effect is "limit", "exempt" or "block".
	Effect   string `json:"effect"`
	Shadow   bool   `json:"shadow,omitempty"`
	Requests int64  `json:"requests"`
	Denied   int64  `json:"denied"`
	// Lacks names what the rule goes by and some log does not have, so that it cannot be judged.
	Lacks []string `json:"lacks,omitempty"`
}

// Source is what one log held.
type Source struct {
	Name       string `json:"name"`
	Requests   int64  `json:"requests"`
	Unreadable int64  `json:"unreadable"`
	// Late counts the requests that were over a minute out of order.
	Late int64 `json:"late"`
	// Mistakes are the first five unreadable lines.
	Mistakes []Mistake `json:"mistakes"`
}

// Mistake is an unreadable line.
type Mistake struct {
	Line  int64  `json:"line"`
	Cause string `json:"cause"`
	Text  string `json:"text"`
}
