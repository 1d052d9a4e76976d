//go:build !linux

package lab

import "syscall"

const processesWork = false

func childAttributes(bool) *syscall.SysProcAttr { return nil }

func canNameHosts() bool { return false }
