# Scrapes a Muster cluster. List its servers below, and put two files beside this one:
#
#   muster token scraper prometheus > muster.token
#   muster cluster certificate > muster.ca.pem
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: muster
    scheme: https
    authorization:
      credentials_file: muster.token
    tls_config:
      ca_file: muster.ca.pem
      # Every server's certificate has this name, whatever its address.
      server_name: muster
    static_configs:
      - targets: ["127.0.0.1:7700"]
