package rules_test

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/weir/weir/server/rules"
)

func loadClients(t *testing.T, clients string) (*rules.Config, error) {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, "clients", clients)
	return rules.Load(write(t, dir, "rules.yaml", "limits: {a: 2/min}\nclients: {file: clients}\nrules: [{tier: [anonymous, paid, pro], limit: a}]"))
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func hexDigest(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key))) }

func TestClientsAsPeopleAndSpreadsheetsWriteThem(t *testing.T) {
	t.Setenv("ACME_KEY", "k9\n")
	for _, c := range []struct {
		key, id string
		texts   []string
	}{
		{"k9", "hooli", []string{
			"k9: paid hooli", "k9 : paid hooli", "k9 = paid hooli", `"k9" paid hooli`, `'k9': paid hooli,`, "“k9” PAID hooli", "k9\u200b paid\u00a0hooli\u200e",
			"k9,paid,hooli", "k9, paid, hooli", "k9;paid;hooli;;\r\n;;;;\r\n", `"k9","paid","hooli"`, "k9|paid|hooli", `"k9 paid hooli"`, "k9 paid hooli,,",
			"API Key,Tier,Client ID\nk9,paid,hooli", "sep=;\nkey;plan;customer\nk9;paid;hooli", "KEY TIER CLIENT-ID\nk9 paid hooli", "\"# ours, all\",,\nk9,paid,hooli",
			"k9 , paid ,hooli", "k9 paid hooli # was: pro, paid", "k9\tpaid\thooli # ours", ",Client,Notes,Plan,Key\n,hooli,\"a, b\",paid,k9", "tier key client\npaid k9 hooli",
			"#,Tier,API Key,Client\n1,paid,k9,hooli", "#;Client;Tier;Key\n1;hooli;paid;k9", "# key, tier, client\nk9 paid hooli", "#\tKEY\tTIER\nk9 paid hooli",
			"Client,Notes,Tier,Key\nhooli,#123,paid,k9",
			"k1 pro\rk9 paid hooli\r", "# caf\xe9\nk9 paid hooli\n\x1a", "${ACME_KEY}: paid hooli", hexDigest("k9") + " paid hooli",
			inUTF16("k9\tpaid\thooli\r\n", binary.LittleEndian), inUTF16("k9 paid hooli", binary.BigEndian),
		}},
		{"k9", "Hooli Pro", []string{"k9,paid,Hooli Pro", "k9\tpaid\tHooli Pro", `k9: paid "Hooli Pro"`}},
		{"a,b;c", "x,y", []string{"a,b;c paid x,y", `"a,b;c",paid,"x,y"`}},
		{"k9:", "hooli", []string{`"k9:" paid hooli`}},
		{"${ACME_KEY}", "hooli", []string{"$${ACME_KEY} paid hooli"}},
		{hexDigest("k9"), "hooli", []string{hexDigest("k9") + " paid hooli"}},
		{"key", "hooli", []string{"key paid hooli"}},
	} {
		for _, text := range c.texts {
			config, err := loadClients(t, text)
			if err != nil {
				t.Errorf("%q: %v", text, err)
				continue
			}
			e := explain(t, config, request("/", "X-API-Key: "+c.key))
			equal(t, text, strings.ToLower(e.Tier)+" "+e.Client, "paid "+c.id)
		}
	}
}

func TestClientsThatCannotBeReadNameTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"$ACME_KEY paid":                      "looks like a variable",
		"%ACME_KEY% paid":                     "looks like a variable",
		"${WEIR_TEST_UNSET} paid":             "WEIR_TEST_UNSET is not set",
		"1.23457E+15,paid":                    "spreadsheet",
		"sha-256=" + hexDigest("k") + " paid": "kind of digest",
		"sha256: " + hexDigest("k") + " paid": "64 hexadecimal",
		"k\u200b9 paid":                       "invisible",
		"k9 paid M\xfcller":                   "not UTF-8",
		"'k9 paid":                            "stray quote",
		"// paid customers":                   "no letter or digit",
		"k9,paid,Acme #2":                     "start a comment",
		"k9,,acme":                            "a tier",
		"k9,paid,acme,2030":                   "a tier",
		"key,tier,company\nk9,paid,hooli":     "columns",
		"PK\x03\x04\x14\x00":                  "not text",
	} {
		_, err := loadClients(t, text)
		if e, ok := errors.AsType[*rules.Error](err); !ok || e.Line != 1 || !strings.Contains(e.Cause, cause) {
			t.Errorf("%q: got %v, want %q on line 1", text, err, cause)
		}
	}
}

func TestASheetsOddRowsAreNeverMisread(t *testing.T) {
	config, err := loadClients(t, "#,Tier,API Key\n1,paid,k9")
	equal(t, "numbered rows", err, nil)
	equal(t, "a row's number as a key", explain(t, config, request("/", "X-API-Key: 1")).Tier, "anonymous")
	equal(t, "its key", explain(t, config, request("/", "X-API-Key: k9")).Tier, "paid")

	config, _ = loadClients(t, "Client,Tier,Key\n#1 Plumbing,paid,k1\nhooli,paid,k9")
	report, err := config.Check()
	equal(t, "a row that starts with #", err == nil && report.APIKeys == 1 && strings.Contains(fmt.Sprint(report.Warnings), "line 2 starts with #"), true)

	_, err = loadClients(t, "Key,Tier,Client,Notes\nk9,paid,hooli,\"two\nlines\"")
	equal(t, "a line break in a cell", strings.Contains(fmt.Sprint(err), "clients:2: a cell in quotes does not end"), true)
}

func TestRevokingAnyKeyWorks(t *testing.T) {
	const text = "limits: {few: 1/min, more: 9/min}\nrules: [{tier: anonymous, limit: few}, {tier: [tier1, tier2], limit: more}]\n"
	for after, counts := range map[string]string{
		"clients: {keys: {k1: tier1}}":                               "added=0 removed=1 total=1",
		"clients: {keys: {k1: tier1}, tiers: tier1}":                 "added=0 removed=1",
		"clients: {keys: {sha256:" + hexDigest("k1") + ": tier1}}":   "added=0 removed=1",
		"clients: {keys: {k1: tier1, k3: tier2 acme, k4: tier2 be}}": "added=2 removed=1",
		"clients:\n  keys:\n  # k2: tier2":                           "added=0 removed=2 total=0",
		"clients: {header: X-API-Key}":                               "removed=2",
		"":                                                           "removed=2",
	} {
		f := start(t, text+"clients: {keys: {k1: tier1, k2: tier2}}", rules.BehindProxy())
		f.expect("AA", "/", "X-API-Key: k2")
		equal(t, "log at the start", f.log.String(), "")
		f.reload(text + after)
		f.expect("AD", "/", "X-API-Key: k2")
		if !strings.Contains(f.log.String(), counts) {
			t.Errorf("%q: the log lacks %q: %s", after, counts, f.log)
		}
	}
}

func TestTiersIgnoreLetterCase(t *testing.T) {
	const text = "limits: {few: 1/min, more: 2/min}\nclients: {tiers: Paid, keys: {k1: PAID, k2: paid}}\nrules: [{tier: Anonymous, limit: few}, {tier: pAid, limit: more}]"
	equal(t, "warnings", len(check(t, text).Warnings), 0)
	f := start(t, text)
	f.expect("AD", "/")
	f.expect("AAD", "/", "X-API-Key: k1")
	f.expect("AAD", "/", "X-API-Key: k2")
}
