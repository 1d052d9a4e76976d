package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// printedCommand is whatever a reader would take for a command, to the end of its line.
var printedCommand = regexp.MustCompile(
	`\bkeepermig (apply|audit|backup|diagnose|files|inspect|lag|plan|rollback|status|verify|watch|why)\b(\\\n|.)*`)

// commandInSentence ends at a stop, a comma or a semicolon that follows a word.
var commandInSentence = regexp.MustCompile(`\b(keepermig (?:apply|audit|backup|diagnose|files|inspect|lag|plan|` +
	`rollback|status|verify|watch|why)\b(?:'[^']*'|"[^"]*"|[^'"])*?)(?:[.,;]? *$|[.,;] )`)

// commandsOf finds those in a remedy of the JSON, as a reader would.
func commandsOf(remedy string) (commands []string) {
	for _, match := range commandInSentence.FindAllStringSubmatch(remedy, -1) {
		commands = append(commands, match[1])
	}
	return commands
}

// shell runs a command as it was printed.
func (o *operator) shell(dir, command string, env []string) (output string, err error) {
	cmd := exec.Command("bash", "-c", `keepermig() { "$PROGRAM" "$@"; }; `+command)
	cmd.Dir, cmd.Env = dir, append([]string{"PROGRAM=" + binary, "PATH=" + os.Getenv("PATH")}, env...)
	printed, err := cmd.CombinedOutput()
	return string(printed), err
}

var (
	placeholder = regexp.MustCompile(` (PLAN|BACKUP|GLOB|AUX|KEEPER|DB\.TABLE|/PATH|HOST)\b`)
	triedHints  sync.Map
)

// tryHints runs, with no server, each command that a run has printed. It must get as far as missing them.
func (o *operator) tryHints(args []string, r result) {
	quotesCommands := len(args) == 0 || args[0] == "audit" || slices.Contains(args, "--help")
	if o.program != "" || quotesCommands || slices.Contains(args, "--format") || slices.Contains(args, "--log-format") {
		return
	}
	for _, command := range printedCommand.FindAllString(r.stderr+r.stdout, -1) {
		if _, tried := triedHints.LoadOrStore(command, true); tried {
			continue
		}
		// That looks for a plan which may be another test's; follow runs it.
		if strings.Contains(command, "$(grep") {
			continue
		}
		output, err := o.shell(o.dir, command, nil)
		if placeholder.MatchString(command) || (err != nil && !strings.Contains(output, "was given; add --")) {
			o.Errorf("%v prints a command that cannot be pasted:\n%s\n%s", args, command, output)
		}
	}
}

// follow runs the commands of a remedy on the cluster, apart from the test's own files. None changes a cluster.
func (o *operator) follow(remedy string) {
	o.Helper()
	for _, command := range commandsOf(remedy) {
		dir := o.TempDir()
		for _, file := range must(filepath.Glob(o.path("*.json")))(o.T) {
			noError(o.T, os.Link(file, filepath.Join(dir, filepath.Base(file))))
		}
		// Half a minute of samples would show no more than three seconds do.
		command = strings.Replace(command, "--live 30s", "--live 3s", 1)
		// A remedy may well send the reader to the status of a queue that is stopped.
		if strings.HasPrefix(command, "keepermig status") {
			command += " || [ $? = 6 ]"
		}
		if output, err := o.shell(dir, command, slices.Concat(o.env, o.cluster.Env()[:1])); err != nil {
			o.Errorf("the remedy %q fails: %v\n%s", remedy, err, output)
		}
	}
}
