# The image of every part.
image: localhost/millwright:0.1.0
# A Secret in millwright-system with which to pull it.
imagePullSecret: ""
# Whether the control plane has no Nodes, as where a cloud runs it.
hiddenControlPlane: false
# Whether the pods' first addresses are IPv6.
ipv6: false
# Whether every part logs JSON.
jsonLogs: false

# Whether to run the config server, from which new machines boot.
configServer: true
# The API server as new machines reach it, such as https://api.example.com:6443.
apiServer: ""
# More names and addresses for the config server's certificate.
serverNames: []

# The cloud on which to launch Machines: aws, or none.
provider: none
# Whether the provider may use its pod's own identity in the cloud.
ambientCredentials: false
