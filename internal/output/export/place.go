package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Place is a folder, or a prefix in a bucket. Names in it have slashes.
type Place interface {
	fmt.Stringer
	// temp makes a file that put can take.
	temp() (*os.File, error)
	// put moves a closed file to a name, whole or not at all, in place of any that is there.
	put(ctx context.Context, temp, name string) error
	has(ctx context.Context, name string) (bool, error)
	// remove takes away the files whose last element starts with a prefix.
	remove(ctx context.Context, prefix string) error
}

// OpenPlace reads the name of a folder, or an s3:// URL. It connects to nothing yet.
// An empty endpoint is taken from the environment, as are the credentials.
func OpenPlace(name, endpoint string) (Place, error) {
	rest, isS3 := strings.CutPrefix(name, "s3://")
	if !isS3 {
		if strings.Contains(name, "://") || name == "-" {
			return nil, fmt.Errorf("Parquet cannot go to %s: name a folder, or s3://BUCKET/PREFIX", name) //nolint:staticcheck // a name
		}
		dir, err := filepath.Abs(name)
		return folder(dir), err
	}
	b := new(bucket)
	b.name, b.prefix, _ = strings.Cut(rest, "/")
	endpoint = cmp.Or(endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com")
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || b.name == "" {
		return nil, fmt.Errorf("%s at %q is not a bucket: use s3://BUCKET/PREFIX, and an endpoint such as https://s3.example.org", name, endpoint)
	}
	keys := credentials.NewChainCredentials([]credentials.Provider{new(credentials.EnvAWS), new(credentials.FileAWSCredentials)})
	b.client, err = minio.New(u.Host, &minio.Options{Creds: keys, Secure: u.Scheme == "https", Region: os.Getenv("AWS_REGION"), MaxRetries: 3})
	return b, err
}

type folder string

func (f folder) String() string { return string(f) }

// temp names start with an underscore, which Spark passes over, and do not end in .parquet.
func (f folder) temp() (*os.File, error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, fmt.Errorf("cannot export to %s: %w; name a folder that you can write to", f, err)
	}
	return os.CreateTemp(string(f), "_partial-")
}

func (f folder) put(_ context.Context, temp, name string) error {
	to := filepath.Join(string(f), name)
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	return os.Rename(temp, to)
}

func (f folder) has(_ context.Context, name string) (bool, error) {
	_, err := os.Stat(filepath.Join(string(f), name))
	return err == nil, nil
}

func (f folder) remove(_ context.Context, prefix string) error {
	return filepath.WalkDir(string(f), func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && strings.HasPrefix(d.Name(), prefix) {
			return os.Remove(path)
		}
		return err
	})
}

type bucket struct {
	client       *minio.Client
	name, prefix string
}

func (b *bucket) String() string { return "s3://" + path.Join(b.name, b.prefix) }

func (b *bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	remedy := "check --s3-endpoint, and that the store is up"
	switch minio.ToErrorResponse(err).StatusCode {
	case http.StatusForbidden:
		remedy = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to keys that may write there"
	case http.StatusNotFound:
		remedy = "make the bucket, or correct its name"
	}
	return fmt.Errorf("%v at %s: %w; %s", b, b.client.EndpointURL().Host, err, remedy)
}

func (*bucket) temp() (*os.File, error) { return os.CreateTemp("", "ringtap-partial-") }

func (b *bucket) put(ctx context.Context, temp, name string) error {
	_, err := b.client.FPutObject(ctx, b.name, path.Join(b.prefix, name), temp, minio.PutObjectOptions{})
	return errors.Join(b.explain(err), os.Remove(temp))
}

func (b *bucket) has(ctx context.Context, name string) (bool, error) {
	if found, err := b.client.BucketExists(ctx, b.name); err != nil || !found {
		return false, b.explain(cmp.Or(err, error(minio.ErrorResponse{StatusCode: http.StatusNotFound, Message: "there is no such bucket"})))
	}
	_, err := b.client.StatObject(ctx, b.name, path.Join(b.prefix, name), minio.StatObjectOptions{})
	if minio.ToErrorResponse(err).StatusCode == http.StatusNotFound {
		return false, nil
	}
	return err == nil, b.explain(err)
}

func (b *bucket) remove(ctx context.Context, prefix string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for object := range b.client.ListObjects(ctx, b.name, minio.ListObjectsOptions{Prefix: strings.TrimLeft(path.Clean("/"+b.prefix)+"/", "/"), Recursive: true}) {
		if object.Err == nil && strings.HasPrefix(path.Base(object.Key), prefix) {
			object.Err = b.client.RemoveObject(ctx, b.name, object.Key, minio.RemoveObjectOptions{})
		}
		if object.Err != nil {
			return b.explain(object.Err)
		}
	}
	return nil
}
