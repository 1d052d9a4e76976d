package lab

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	azuriteVersion = "3.35.0"
	azureAccount   = "labaccount"
)

// AzureKey is the account key that lab tables carry.
var AzureKey = base64.StdEncoding.EncodeToString([]byte("the lab's azure account key"))

// Azure is a Store on Microsoft's emulator, Azurite.
type Azure struct{ Server }

func installAzurite(ctx context.Context) (program string, err error) {
	err = inCache(func(cache string) error {
		dir := filepath.Join(cache, "azurite-"+azuriteVersion)
		program = filepath.Join(dir, "node_modules/.bin/azurite-blob")
		if _, err := os.Stat(program); err == nil {
			return nil
		}
		if err := needProgram(ctx, "npm", "npm"); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "lab: fetching Azurite", azuriteVersion, "into", cache)
		_, err := command(ctx, cache, "npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund",
			"azurite@"+azuriteVersion)
		return err
	})
	return program, err
}

// StartAzure starts an empty store, which stops with the cluster.
func (c *Cluster) StartAzure(ctx context.Context) (*Azure, error) {
	program, err := installAzurite(ctx)
	if err != nil {
		return nil, err
	}
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(c.Dir, "azure")
	if err != nil {
		return nil, err
	}
	p := &process{addr: addr, dir: dir, env: []string{"AZURITE_ACCOUNTS=" + azureAccount + ":" + AzureKey},
		ready: func() error { return accepts(addr) }, args: []string{
			program, "--blobHost", "127.0.0.1", "--blobPort", portOf(addr), "--inMemoryPersistence",
			"--disableTelemetry", "--skipApiVersionCheck", "--silent",
		}}
	c.track(p)
	return &Azure{p}, p.Start(ctx)
}

// send signs a request with the account's shared key.
func (a *Azure) send(method, resource, restype string, body []byte) error {
	path, query, signedQuery, length := "/"+azureAccount+"/"+resource, "", "", ""
	if restype != "" {
		query, signedQuery = "?restype="+restype, "\nrestype:"+restype
	}
	if len(body) > 0 {
		length = fmt.Sprint(len(body))
	}
	request, err := http.NewRequest(method, "http://"+a.Addr()+path+query, bytes.NewReader(body))
	if err != nil {
		return err
	}
	signed := method + "\n\n\n" + length + strings.Repeat("\n", 9)
	for _, header := range [][2]string{
		{"x-ms-blob-type", "BlockBlob"}, {"x-ms-date", time.Now().UTC().Format(http.TimeFormat)},
		{"x-ms-version", "2021-08-06"},
	} {
		request.Header.Set(header[0], header[1])
		signed += header[0] + ":" + header[1] + "\n"
	}
	request.Header.Set("Authorization", "SharedKey "+azureAccount+":"+sign(signed+"/"+azureAccount+path+signedQuery))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); response.StatusCode >= 300 {
		return fmt.Errorf("%s %s: %s: %s", method, resource, response.Status, text)
	}
	return nil
}

// CreateBucket implements Store.
func (a *Azure) CreateBucket(bucket string) error {
	return a.send(http.MethodPut, bucket, "container", nil)
}

// Put implements Store.
func (a *Azure) Put(bucket, key string, data []byte) error {
	return a.send(http.MethodPut, bucket+"/"+key, "", data)
}

// Delete implements Store.
func (a *Azure) Delete(bucket, key string) error {
	return a.send(http.MethodDelete, bucket+"/"+key, "", nil)
}

// Engine implements Store.
func (a *Azure) Engine(bucket, glob string) string {
	return fmt.Sprintf(
		"AzureQueue('DefaultEndpointsProtocol=http;AccountName=%s;AccountKey=%s;BlobEndpoint=http://%s/%[1]s;', "+
			"'%[4]s', '%s', 'CSV')",
		azureAccount, AzureKey, a.Addr(), bucket, glob)
}

// Signature is a shared access signature that may read and list the whole account, as the query of a URL.
func (a *Azure) Signature() string {
	const version, expiry = "2019-12-12", "2099-01-01T00:00:00Z"
	query := url.Values{"sv": {version}, "ss": {"b"}, "srt": {"sco"}, "sp": {"rwdlc"}, "se": {expiry}}
	query.Set("sig", sign(azureAccount+"\nrwdlc\nb\nsco\n\n"+expiry+"\n\n\n"+version+"\n"))
	return query.Encode()
}

// URL is the account's address.
func (a *Azure) URL() string { return "http://" + a.Addr() + "/" + azureAccount }

func sign(text string) string {
	key, _ := base64.StdEncoding.DecodeString(AzureKey)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
