//go:build linux

// Command chhost is one lab replica. It takes a host name, and then runs chDB, the embedded build of the real
// engine, behind the engine's own listeners. Given a command instead of a library, it becomes that command.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/google/uuid"
)

func main() {
	library := flag.String("library", "", "path of libchdb.so")
	dir := flag.String("dir", "", "the replica's directory")
	config := flag.String("config", "", "server config file")
	listen := flag.String("listen", "", "address of the listener that the engine opens last")
	host := flag.String("host", "", "host name to take; needs private UTS and mount namespaces")
	flag.Parse()
	// A server ignores this signal. Left alone, a write to a Keeper that has gone would kill the engine.
	signal.Ignore(syscall.SIGPIPE)

	if *host != "" {
		if err := takeHostName(*host, *dir); err != nil {
			log.Fatal(err)
		}
	}
	if flag.NArg() > 0 {
		log.Fatal(become(flag.Args()))
	}
	data := filepath.Join(*dir, "data")
	// The engine keeps its system database in memory, and opens no log on top of an earlier run's data.
	if err := os.RemoveAll(filepath.Join(data, "data/system")); err != nil {
		log.Fatal(err)
	}
	args := []string{"clickhouse", "--path=" + data, "--config-file=" + *config}
	log.Fatal(serve(*library, args, *listen, serverUUID(data)))
}

func become(command []string) error {
	program, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, command, os.Environ())
}

// serverUUID is that of the server that had the data before an upgrade, or else one made of the directory's name.
func serverUUID(data string) uuid.UUID {
	kept, _ := os.ReadFile(filepath.Join(data, "uuid"))
	if id, err := uuid.ParseBytes(kept); err == nil {
		return id
	}
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(data))
}

// takeHostName also lists the name and those of the other replicas in a private /etc/hosts, so that the engine
// never asks a DNS server. As on most real hosts, its FQDN is longer.
func takeHostName(host, dir string) error {
	hosts := filepath.Join(dir, "hosts")
	lines := fmt.Sprintf("127.0.0.1 localhost\n127.0.0.2 %s.lab.test %[1]s\n", host)
	const mostReplicas = 9
	for i := 1; i <= mostReplicas; i++ {
		if other := fmt.Sprint("ch-", i); other != host {
			lines += fmt.Sprintf("127.0.0.1 %s.lab.test %[1]s\n", other)
		}
	}
	if err := os.WriteFile(hosts, []byte(lines), 0o600); err != nil {
		return err
	}
	if err := syscall.Mount(hosts, "/etc/hosts", "", syscall.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount /etc/hosts: %w", err)
	}
	return syscall.Sethostname([]byte(host))
}
