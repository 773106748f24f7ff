//! What the name of a column suggests.

const TIME: &str = "time timestamp datetime date epoch stamp ts tst tsi at dt utc when seen \
    observed measured \
    sampled updated changed reported created day zeit datum zeitstempel uhrzeit fecha hora dato heure";
/// Times of something other than the reading.
const OTHER_TIME: &str = "start stop end expires expiry until sunrise sunset boot next install \
    installed calibrated calibration generation duration uptime modified";
const DEVICE: &str = "sensor device station stations stn wmo icao instance entity meter node \
    logger probe tracker vehicle veh \
    tid src host hostname serial mac eui deveui friendly ieee imei thing asset machine site bn \
    monitor buoy kit box garage garagecode counter detector turbine inverter plug fühler gerät \
        zähler zählpunkt capteur sensore estación estacion estação stazione dispositivo";
const PLACE: &str = "room location raum place city area building standort ort topic lot zone";
const IDENTIFIER: &str = "id ids name code no nr num number key uid uuid channel label serial eui";
/// Words that make a column no sensor's name, whatever else is in its name.
const NO_SENSOR: &str = "type model profile unit units uom status flag quality method version firmware \
    application tenant gateway deduplication message correlation session mode class description \
    comment note payload network manufacturer battery dst entry record row event transaction \
    measurement result table time weather condition direction dir";
/// The names of columns that name a quantity, the surest first. The rest of them can mean much else.
const PROPERTY: &str = "field parameter variable quantity metric pollutant phenomenon element \
    measurand \
    characteristic n property measure measurement datatype key type name tag channel unit units";
const SURE_PROPERTIES: usize = 9;
const VALUE: &str =
    "value v val reading result measurement mean state wert valor concentration vs vb";
const QUANTITY: &str = "temp temperature temperatur température temperatura feuchte humidité humedad \
    hum humidity rh pressure power apower energy kwh \
    current flow level co2 co no2 o3 pm pm10 pm25 wind speed spd vel rain precipitation lux \
    illuminance noise moisture fill weight voltage volt count occupancy";
/// What tells of a message, its sender or its place, and not of the world.
const OVERHEAD: &str = "rssi snr lqi linkquality battery batt vbat cnt fcnt port fport \
    frequency bandwidth \
    spreading dr sf qual quality qn flag status uptime heap version interval ttl offset generationtime \
    lat latitude lon lng long longitude alt altitude elevation elev coordinates x y acc accuracy \
    year month day hour minute week weekday table capacity poc address";
const COUNTER: &str = "id no nr index idx record recno row seq sequence unnamed code";

/// The words of a name, in lower case: `deviceInfo.devEui` has four.
#[derive(Clone, Debug)]
pub(super) struct Words {
    all: Vec<String>,
    /// Where those of the last key of a path begin.
    own: usize,
}

fn has(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn split(text: &str) -> Vec<String> {
    let (mut words, mut last) = (Vec::<String>::new(), ' ');
    for character in text.chars() {
        let is_new = !last.is_alphanumeric() || (last.is_lowercase() && character.is_uppercase());
        last = character;
        match words.last_mut() {
            _ if !character.is_alphanumeric() => {}
            Some(word) if !is_new => word.extend(character.to_lowercase()),
            _ => words.push(character.to_lowercase().collect()),
        }
    }
    words
}

impl Words {
    pub fn of(name: &str, is_path: bool) -> Self {
        let all = split(name);
        let key =
            name.rsplit('.').find(|key| key.contains(char::is_alphabetic)).filter(|_| is_path);
        let own = key.and_then(|key| name.rfind(key)).map_or(0, |at| split(&name[..at]).len());
        Self { all, own }
    }

    fn own(&self) -> &[String] {
        &self.all[self.own.min(self.all.len())..]
    }

    fn any(&self, list: &str) -> bool {
        self.own().iter().any(|word| has(list, word))
    }

    fn ends_with(&self, list: &str) -> bool {
        self.own().last().is_some_and(|word| has(list, word))
    }

    /// Whether it is just one of these words.
    pub fn is(&self, list: &str) -> bool {
        self.own().len() == 1 && self.any(list)
    }

    pub fn starts_with(&self, list: &str) -> bool {
        self.own().first().is_some_and(|word| has(list, word))
    }

    pub fn mentions(&self, list: &str) -> bool {
        self.all.iter().any(|word| has(list, word))
    }

    pub fn names_time(&self) -> bool {
        self.any(TIME)
            || self.is("t")
            || self.own().iter().any(|it| it.contains("time") || it.contains("date"))
    }

    /// Whether it tells when a reading was stored, which may be long after it was taken.
    pub fn names_receipt(&self) -> bool {
        self.any("created received inserted ingested processed published updated")
    }

    pub fn names_other_time(&self) -> bool {
        self.any(OTHER_TIME)
    }

    /// How surely it names a sensor: 3 for a device, 2 for a place, 1 for any identifier, and
    /// nothing if it cannot.
    pub fn sensor_rank(&self) -> Option<u8> {
        let is_identifier = self.ends_with(IDENTIFIER);
        let is_glued = |word: &String| {
            ["id", "name", "code"]
                .iter()
                .any(|end| word.strip_suffix(end).is_some_and(|it| has(DEVICE, it)))
        };
        let is_item = self.all[..self.own].iter().any(|word| word.parse::<u8>().is_ok());
        if is_item
            || self.any(NO_SENSOR)
            || self.mentions("gateway application tenant rx")
            || self.is("state")
        {
            None
        } else if self.any(DEVICE)
            || self.own().iter().any(is_glued)
            || (is_identifier && self.mentions(DEVICE))
        {
            Some(3)
        } else {
            Some(if self.any(PLACE) { 2 } else { u8::from(is_identifier) })
        }
    }

    /// Whether whole numbers under this name are labels, and not amounts.
    pub fn names_identifier(&self) -> bool {
        let is_glued = |word: &String| word.strip_suffix("id").is_some_and(|it| has(DEVICE, it));
        (self.ends_with(IDENTIFIER) && !self.is("no"))
            || (self.is(DEVICE) && !self.is("counter"))
            || self.is(PLACE)
            || self.own().iter().any(is_glued)
    }

    pub fn names_counter(&self) -> bool {
        self.own().is_empty() || self.ends_with(COUNTER) || self.starts_with("unnamed")
    }

    /// The lower, the surer its cells name quantities. The flag says that they can hardly be else.
    pub fn property_rank(&self) -> Option<(usize, bool)> {
        // The last key of `parameter.name` says less than the one before it.
        let is_in_path =
            |rank, word| rank < SURE_PROPERTIES && self.is("name") && self.mentions(word);
        let mut words = PROPERTY.split_whitespace().enumerate();
        let (rank, _) = words.find(|&(rank, word)| self.any(word) || is_in_path(rank, word))?;
        let is_sensor = self.ends_with("name") && (self.mentions(DEVICE) || self.mentions(PLACE));
        (rank < SURE_PROPERTIES || !is_sensor).then_some((rank, rank < SURE_PROPERTIES))
    }

    /// Whether it says no more than that it is a value.
    pub fn names_value(&self) -> bool {
        (self.ends_with(VALUE)
            && !self.names_quantity()
            && (self.own().len() == 1 || !self.ends_with("v state")))
            || self.is("sum")
    }

    pub fn names_quantity(&self) -> bool {
        let is_known = |word: &String| {
            has(QUANTITY, word) || has(QUANTITY, word.trim_end_matches(char::is_numeric))
        };
        self.own().iter().any(is_known)
    }

    pub fn names_overhead(&self) -> bool {
        self.any(OVERHEAD) || self.is_radio() || self.mentions("settings wifi update")
    }

    /// What gateways add to a message.
    pub fn is_radio(&self) -> bool {
        self.mentions("rx tx gateways gws")
    }
}
