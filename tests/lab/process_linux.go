package lab

import (
	"os/exec"
	"sync"
	"syscall"
)

// processesWork says whether this system can run the process back end.
const processesWork = true

func childAttributes(ownHostName bool) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if ownHostName {
		attr.Unshareflags = syscall.CLONE_NEWUTS | syscall.CLONE_NEWNS
	}
	return attr
}

// canNameHosts is false for an unprivileged user, whose replicas then share
// the machine's host name.
var canNameHosts = sync.OnceValue(func() bool {
	probe := exec.Command("true")
	probe.SysProcAttr = childAttributes(true)
	return probe.Run() == nil
})
