//go:build unix && integration

package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/internal/testproc"
)

var alertsFile = filepath.Join("..", "..", "..", "docs", "deploy", "alerts.yaml")

// troubles gives, for each alert, the values that some of a daemon's series take from minute to minute.
var troubles = map[string]map[string]string{
	"WeirDown":                  {`^up$`: "0"},
	"WeirFailingRequests":       {`^weir_requests_total.*/v1/take.*"500"`: "0+1"},
	"WeirRefusingConnections":   {`^weir_connections_refused_total.*decision`: "0+5"},
	"WeirSlowDecisions":         {`^weir_decision_duration_seconds_bucket.*/v1/take.*le="(0.1|0.25|1|\+Inf)"`: "0+100"},
	"WeirDenyingMany":           {`^weir_decisions_total.*"api".*denied`: "0+5000"},
	"WeirRedisUnreachable":      {`^weir_shared_degraded`: "1"},
	"WeirReloadFailing":         {`^weir_reload_failing`: "1"},
	"WeirRulesDiffer":           {`^weir_rules_info.*hash="other"`: "1"},
	"WeirSnapshotFailing":       {`^weir_snapshot_failing`: "1"},
	"WeirEvictingKeys":          {`^weir_evictions_total.*"api"`: "0+1"},
	"WeirDecisionLogIncomplete": {`^weir_decision_log_dropped_total`: "0+1"},
	"WeirLeftInShadow":          {`^weir_shadow`: "1"},
}

// busy is what changes in a daemon that is well: it decides quickly, and denies a few.
var busy = map[string]string{
	`^weir_decisions_total.*"api".*allowed`:             "0+6000",
	`^weir_decisions_total.*"api".*denied`:              "0+300",
	`^weir_requests_total.*"(200|429)"`:                 "0+300",
	`^weir_decision_duration_seconds_bucket.*/v1/auth/`: "0+100",
}

func promtool(t *testing.T, input []byte, args ...string) {
	t.Helper()
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = bytes.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

// The series are those of a real daemon, so an alert on a name or a label that it lacks never fires.
func TestIntegrationEachAlertFiresOnItsTroubleAlone(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, data []byte) string {
		must(0, os.WriteFile(filepath.Join(dir, name), data, 0o600))(t)
		return filepath.Join(dir, name)
	}
	rules := fmt.Sprintf("redis: redis://%s\nnodes: 1\nlimits: {api: {rate: 1/day}, fleet: {rate: 1/min, shared: true}}\nrules: [{limit: api}]", redistest.Start(t).Addr)
	d := testproc.Serve(t, "--config", write("weir.yaml", []byte(rules)), "--decision-log", filepath.Join(dir, "denials"))
	resp, err := http.Get("http://" + d.Admin + "/metrics")
	must(0, err)(t)
	defer resp.Body.Close()
	scrape := must(io.ReadAll(resp.Body))(t)
	promtool(t, scrape, "check", "metrics")
	promtool(t, nil, "check", "rules", "--lint-fatal", alertsFile)

	var shipped struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	must(0, yaml.Unmarshal(must(os.ReadFile(alertsFile))(t), &shipped))(t)
	scraped := map[string]string{"up": "1", `weir_rules_info{hash="other"}`: "_"}
	for line := range strings.Lines(string(scrape)) {
		if cut := strings.LastIndexByte(line, ' '); strings.HasPrefix(line, "weir_") {
			scraped[line[:cut]] = strings.TrimSpace(line[cut:])
		}
	}
	cases := []alertCase{newAlertCase("none", scraped)}
	for _, rule := range shipped.Groups[0].Rules {
		cases = append(cases, newAlertCase(rule.Alert, scraped))
	}
	// Rules are evaluated for a week only where they must be.
	text := strings.Replace(string(must(os.ReadFile(alertsFile))(t)), "for: 7d", "for: 7m", 1)
	file := struct {
		RuleFiles []string    `json:"rule_files"`
		Tests     []alertCase `json:"tests"`
	}{[]string{write("alerts.yaml", []byte(text))}, cases}
	promtool(t, nil, "test", "rules", write("cases.json", must(json.Marshal(file))(t)))
}

type (
	// alertCase is a test in promtool's format.
	alertCase struct {
		Name     string              `json:"name"`
		Interval string              `json:"interval"`
		Series   []map[string]string `json:"input_series"`
		Queries  []alertQuery        `json:"promql_expr_test"`
	}
	alertQuery struct {
		Expr string        `json:"expr"`
		At   string        `json:"eval_time"`
		Want []alertSample `json:"exp_samples"`
	}
	alertSample struct {
		Labels string `json:"labels"`
		Value  int    `json:"value"`
	}
)

// newAlertCase has half an hour of a daemon with one trouble, at the end of which that alert alone must fire.
func newAlertCase(alert string, scraped map[string]string) alertCase {
	query := alertQuery{Expr: `count by (alertname) (ALERTS{alertstate="firing"})`, At: "30m"}
	if alert != "none" {
		query.Want = []alertSample{{fmt.Sprintf("{alertname=%q}", alert), 1}}
	}
	c := alertCase{Name: alert, Interval: "1m", Queries: []alertQuery{query}}
	for series, values := range scraped {
		for _, changes := range []map[string]string{busy, troubles[alert]} {
			for pattern, changed := range changes {
				if regexp.MustCompile(pattern).MatchString(series) {
					values = changed
				}
			}
		}
		name, labels, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
		c.Series = append(c.Series, map[string]string{"series": name + `{job="weir",instance="a",` + labels + "}", "values": values + "x30"})
	}
	return c
}
