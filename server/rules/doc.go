// Package rules turns an HTTP request into one all-or-none decision under a
// rules file. The daemon and the middlewares are thin adapters on it.
//
//	config, err := rules.Load("rules.yaml")
//	if err != nil {
//		log.Fatal(err) // names the file, the line, the cause and the fix
//	}
//	set, err := rules.New(config)
//	if err != nil {
//		log.Fatal(err)
//	}
//	defer set.Close()
//
// Most programs then pass the [Set] to httplimit.New or fastlimit.New. The rest
// of the package is for other adapters and for operators:
//
//   - [Set.Decide] gives the [Verdict] on a [Request], which formats the
//     response's headers and JSON.
//   - [Set.Limiter] finds a limit by name, to take from, inspect, reset or ban a [Key].
//   - [Set.Budget] names what the rules spend for a client or an address.
//   - [Set.Save] and [Set.Restore] keep usage and bans across restarts.
//   - [Set.Reload] changes the rules under traffic, and keeps usage and bans.
//   - [Config.Check] and [Config.Explain] say what a configuration would do.
package rules
